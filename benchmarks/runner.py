"""What the process of one job runs."""

import atexit
import importlib

from benchmarks import grid
from benchmarks.measure import measure


def run(topic, kind, place, rows, seed):
    job = getattr(importlib.import_module(f"benchmarks.{topic}"), kind.upper())[place]
    if kind == "grid":
        job = grid.job(job, rows, seed)
    targets = {"speedup": job.speedup, "seconds": job.seconds, "megabytes": job.megabytes}
    result = measure(job)
    atexit._run_exitfuncs()  # A pool's process would skip them, and leave its files behind.
    return {"topic": topic, "name": job.name, "rows": rows, "targets": targets, **result}
