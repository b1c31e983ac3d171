"""Every code block in the manual runs, and so does every example."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

from dmsql import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted(path for path in (ROOT / "examples").iterdir() if path.suffix in (".py", ".sql"))


def blocks(page):
    return re.findall(r"^```(python|sql)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_blocks_run(page, con):
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for statement in con.extract_statements(code):
                rows = con.sql(statement)
                assert statement.type.name != "SELECT" or rows.fetchall(), statement.query


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_examples_run(example, capfd):
    if example.suffix == ".py":
        runpy.run_path(str(example), run_name="__main__")
    else:
        assert cli.main(["run", str(example)]) == 0
    assert capfd.readouterr().out.count("\n") > 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
