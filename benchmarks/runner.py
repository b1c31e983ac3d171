"""What the process of one job runs."""

import importlib

from benchmarks import grid
from benchmarks.measure import measure


def run(topic, place, rows, seed):
    module = importlib.import_module(f"benchmarks.{topic}")
    job = module.JOBS[place] if rows is None else grid.job(module.GRID[place], rows, seed)
    targets = {"speedup": job.speedup, "seconds": job.seconds, "megabytes": job.megabytes}
    return {"topic": topic, "name": job.name, "rows": rows, "targets": targets, **measure(job)}
