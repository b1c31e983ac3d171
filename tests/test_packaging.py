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
