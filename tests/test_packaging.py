"""dmsql as a stranger installs it."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import unavailable

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_loads_no_compiler_and_no_extra():
    loaded = python("-c", "import sys, dmsql; print(*sys.modules)", cwd=ROOT).split()
    heavy = {"numba", "altair", "pyspark", "adbc_driver_manager", "pandas", "scipy", "tqdm"}
    assert heavy.isdisjoint(loaded)


def test_help_and_signatures_need_no_extra():
    script = """
import inspect, pydoc, sys
sys.modules.update(dict.fromkeys(["altair", "pyspark", "py4j", "adbc_driver_manager"]))
import dmsql
models = [dmsql.Table, dmsql.Model, *dmsql.Model.__subclasses__(), dmsql.Tree, dmsql.KNN]
for owner in [dmsql, *models]:
    for name, function in inspect.getmembers(owner, inspect.isfunction):
        name.startswith("_") or inspect.signature(function)
print(pydoc.render_doc(dmsql, renderer=pydoc.plaintext))
"""
    assert "decision_tree(" in python("-c", script, cwd=ROOT)


def test_threads_can_make_their_first_calls_at_once():
    script = """
from concurrent.futures import ThreadPoolExecutor
import dmsql, polars as pl
rows = pl.DataFrame({"x": [1.0, 2.0, 11.0, 12.0]})
fits = ThreadPoolExecutor(8).map(lambda _: rows.dm.kmeans("x", k=2), range(8))
print(*{tuple(fit.centroids["x"].round(6).sort()) for fit in fits})
"""
    assert python("-c", script, cwd=ROOT, timeout=300) == "(1.5, 11.5)\n"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout(way, tmp_path):
    site, package = tmp_path / "site", f"git+{ROOT.as_uri()}"
    if way == "wheel":
        python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        package = next(tmp_path.glob("*.whl"))
    elif not (ROOT / ".git").exists():
        unavailable("This is not a git checkout.")
    python("-m", "pip", "install", "--no-deps", "--target", site, package)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert python("-c", "import dmsql; print(dmsql.__file__)", **outside).startswith(str(site))
    assert len(list(site.glob("dmsql/sql/*.sql"))) == len(list(ROOT.glob("sql/*.sql")))
    assert "MACRO dm_kmeans_predict" in python(site / "bin" / "dmsql", "macros", **outside)
    if way == "wheel":  # Once is enough, since it compiles three algorithms afresh.
        assert "Gentoo" in python("examples/demo.py", **outside)


def test_compiling_is_announced_on_a_terminal_and_only_once(tmp_path):
    script = "import dmsql, polars as pl; pl.DataFrame({'x': [1, 2]}).dm.distance_matrix('x')"

    def on_a_terminal():
        screen, terminal = pty.openpty()
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", script]
        subprocess.run(command, stderr=terminal, env=environment, cwd=ROOT, check=True)
        os.write(terminal, b".")
        return os.read(screen, 4096).decode()

    assert on_a_terminal().count("compiling") == 1
    assert on_a_terminal() == "."
