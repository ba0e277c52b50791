"""Find clusters through aare's interface: frame by frame, and then in views that copy nothing."""

import numpy as np
import photonflow as pf

dark, data = pf.simulate(darks=300, frames=200)

finder = pf.ClusterFinder((400, 400))
for frame in dark:
    finder.push_pedestal_frame(frame)
for number, frame in enumerate(data):
    finder.find_clusters(frame, number)
clusters = finder.steal_clusters()
print(f"{clusters.size} clusters, with a median of {np.median(clusters.sum()):.0f} ADU")

# "auto" takes the GPU if there is one. The clusters are the same either way.
with pf.ClusterFinderCUDA((400, 400), device="auto") as fast:
    fast.push_pedestal_frame(dark)
    fast.register_input_buffer(data)
    sums = [view.sums() for view in pf.find_cluster_views_batched_iter(fast, data)]
assert np.array_equal(np.concatenate(sums), clusters.sum())
print(f"the same {sum(map(len, sums))} from views, on {fast.device}")
