"""Storing a folder of outputs without the path where it was made, and restoring it as if it had been made elsewhere.

Three things tie such a folder to its place:
- Sidecars and Dask records hold absolute paths. The stored ones begin with @ROOT@.
- The folder of a Dask run is NAME-HASH, with a hash of the run's path. The stored one is NAME-@HASH@.
- Both hold the times at which files last changed, which git does not keep. They are stored in times.json.
"""

import hashlib
import json
import os
import re

_ROOT = "@ROOT@"
_TIMES = "times.json"
_RECORD = "photonflow.json"


def store(root, runs, stored):
    """Copies `root` to the new folder `stored`. `runs` are the names of the runs that Dask was given."""
    names = {real: placeholder for placeholder, real in _real_names(root, runs).items()}
    copies = _copy(root, stored, names)
    times = {str(copy.relative_to(stored)): original.stat().st_mtime_ns for original, copy in copies.items()}
    (stored / _TIMES).write_text(json.dumps(times, indent=2, sort_keys=True) + "\n")
    _correct_sizes(stored, _ROOT)
    for copy in copies.values():
        assert os.fsencode(root) not in copy.read_bytes(), f"{copy} holds a path of this machine"


def restore(stored, runs, root):
    """Undoes `store`, into the folder `root`."""
    copies = _copy(stored, root, _real_names(root, runs))
    copies[stored / _TIMES].unlink()
    for name, time in json.loads((stored / _TIMES).read_text()).items():
        os.utime(copies[stored / name], ns=(time, time))
    _correct_sizes(root, str(root))


def _real_names(root, runs):
    """Returns what each placeholder stands for. This is the release's rule, and must not follow today's code."""
    names = {_ROOT: str(root)}
    for run in runs:
        path = root / run
        digest = hashlib.sha256(os.fsencode(path)).hexdigest()
        names[f"{path.stem}-@HASH@"] = f"{path.stem}-{digest[:8]}"
    return names


def _copy(source, target, names):
    """Copies a folder, replacing `names` in paths and in JSON. Returns the copy of each file."""
    pattern = re.compile("|".join(map(re.escape, names)))

    def replace(text):
        return pattern.sub(lambda match: names[match[0]], text)

    copies = {}
    for original in filter(os.path.isfile, source.rglob("*")):
        copy = target / replace(str(original.relative_to(source)))
        copy.parent.mkdir(parents=True, exist_ok=True)
        content = original.read_bytes()
        if ".json" in original.suffixes:
            content = replace(content.decode()).encode()
        copy.write_bytes(content)
        copies[original] = copy
    return copies


def _correct_sizes(folder, prefix):
    """A record has the size of each output, and that of a sidecar depends on the length of the paths in it."""
    for path in folder.rglob(_RECORD):
        record = json.loads(path.read_text())
        for name, stamp in record.get("outputs", {}).items():
            if stamp is not None and name.endswith(".json"):
                stamp[0] = (folder / name.removeprefix(f"{prefix}/")).stat().st_size
        before = path.stat()
        path.write_text(json.dumps(record, indent=2) + "\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
