"""Run the benchmarks and print a Markdown table. It fails only if two answers disagree."""

import argparse
import importlib
import json
import multiprocessing
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# Settings that would hamper the peers' BLAS.
for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(setting, None)

from benchmarks import grid, report, runner  # noqa: E402


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only jobs whose topic and name have them all")
    parser.add_argument(
        "--only", choices=["jobs", "grid", "large", "memory"], help="by default, jobs and grid"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes of the grid")
    parser.add_argument("--json", type=Path, help="also append the results to this file")
    options = parser.parse_args()

    weighing = options.only == "memory"
    run = runner.weighed if weighing else runner.timed
    print(report.MEMORY_HEADER if weighing else report.HEADER, flush=True)
    disagreements = 0
    for kind, label, task in _tasks(options.seed):
        wanted = [options.only] if options.only else ["jobs", "grid"]
        if kind not in wanted or not all(word.lower() in label for word in options.words):
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                result = process.submit(run, *task).result()
            except FileNotFoundError as error:
                print(f"Skipped {label}: {error}. Point DMSQL_DATA at the data.", file=sys.stderr)
                continue
        if result is None:  # Not every function has a macro.
            continue
        print(report.memory_row(result) if weighing else report.row(result), flush=True)
        disagreements += not (weighing or result["agree"])
        if options.json:
            with options.json.open("a") as file:
                print(json.dumps(result), file=file)
    return bool(disagreements)


def _tasks(seed):
    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if found.name == "__main__":
            continue
        topic = importlib.import_module(f"benchmarks.{found.name}")
        for kind in ("jobs", "large"):
            for place, job in enumerate(getattr(topic, kind.upper(), [])):
                yield kind, f"{found.name} {job.name}".lower(), (found.name, kind, place, 0, seed)
        for place, family in enumerate(getattr(topic, "GRID", [])):
            for rows in grid.sizes(family):
                label = f"{found.name} {family.name}, {rows:,} rows".lower()
                yield "grid", label, (found.name, "grid", place, rows, seed)
            for interface in grid.INTERFACES:  # At the largest size.
                yield "memory", label, (found.name, place, interface, rows, seed)


if __name__ == "__main__":
    sys.exit(main())
