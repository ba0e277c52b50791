"""Giving each worker of a Dask cluster one job at a time, however many threads it has."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

Job = Callable[[int, int], Any]

_POLL_SECONDS = 0.25  # for workers that join


def _on_worker(job: Job, slots: dict[str, int], usual: int) -> Any:
    from distributed import get_worker

    worker = get_worker()
    return job(slots.get(worker.address, usual), worker.state.nthreads)


def _renumber(slots: dict[str, int], workers: Sequence[str]) -> dict[str, int]:
    """Number the workers of each host from 0. A worker keeps its number, and a new one takes the lowest free."""
    slots = {worker: slot for worker, slot in slots.items() if worker in workers}
    for worker in sorted(set(workers) - set(slots)):
        taken = {slot for other, slot in slots.items() if urlsplit(other).hostname == urlsplit(worker).hostname}
        slots[worker] = next(slot for slot in itertools.count() if slot not in taken)
    return slots


def spread(client: Any, jobs: Sequence[Job], progress: Callable[[int], None]) -> list[Any]:
    """Return the result of each `job(slot, threads)`, or its exception. With no worker, it waits for one."""
    from distributed import wait

    waiting, results = deque(range(len(jobs))), dict[int, Any]()
    running: dict[Any, tuple[int, str]] = {}
    slots: dict[str, int] = {}
    try:
        while waiting or running:
            progress(len(results))
            slots = _renumber(slots, list(client.nthreads()))
            idle = sorted(slots.keys() - {worker for _, worker in running.values()}, key=slots.__getitem__)
            for worker in idle[: len(waiting)]:
                i = waiting.popleft()
                # If the worker dies, the scheduler gives the job to another.
                where = {"workers": [worker], "allow_other_workers": True}
                running[client.submit(_on_worker, jobs[i], slots, slots[worker], pure=False, **where)] = i, worker
            if not running:
                i = waiting.popleft()  # for the first worker to come; an adaptive cluster starts one for it
                running[client.submit(_on_worker, jobs[i], slots, 0, pure=False)] = i, ""
            with contextlib.suppress(TimeoutError, asyncio.TimeoutError):
                wait(list(running), timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                try:
                    results[running[future][0]] = future.result()
                except Exception as error:
                    results[running[future][0]] = error
                del running[future]
    except BaseException:
        with contextlib.suppress(Exception):  # the client may be what failed
            client.cancel(list(running))
        raise
    progress(len(results))
    return [results[i] for i in range(len(jobs))]
