"""What the process of one job runs."""

import atexit
import importlib

import polars as pl

from benchmarks import grid
from benchmarks.measure import in_use, measure, reset_peak


def timed(topic, kind, place, rows, seed):
    job = _listed(topic, kind)[place]
    if kind == "grid":
        job = grid.job(job, rows, grid.draw(job, rows, seed))
    targets = {name: getattr(job, name) for name in ("speedup", "seconds", "megabytes", "spread")}
    result = measure(job)
    atexit._run_exitfuncs()  # A pool's process would skip them, and leave its files behind.
    return {"topic": topic, "name": job.name, "rows": rows, "targets": targets, **result}


def weighed(topic, place, interface, rows, seed):
    """The peak of one call in a new process, with the table if that is in memory, and no peer."""
    idle, family = in_use("VmRSS"), _listed(topic, "grid")[place]
    case = grid.draw(family, rows, seed)
    job, table = grid.job(family, rows, case), _bytes((case.table, *case.extra.values()))
    if interface not in job.ours:
        return None
    with job.make():
        reset_peak()
        before = in_use("VmRSS")
        result = job.ours[interface](None)
        peak = in_use("VmHWM") - before + idle + (interface != "Parquet") * table / 1e6
    limit = 400 + (3 * table + _bytes(result) + case.spare_bytes) / 1e6
    return {"name": job.name, "interface": interface, "peak": peak, "limit": limit}


def _listed(topic, kind):
    return getattr(importlib.import_module(f"benchmarks.{topic}"), kind.upper())


def _bytes(rows):
    """Of tables. Any other result, such as a model, counts as nothing."""
    if isinstance(rows, tuple):
        return sum(map(_bytes, rows))
    return rows.estimated_size() if isinstance(rows, pl.DataFrame) else getattr(rows, "nbytes", 0)
