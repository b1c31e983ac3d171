"""The files in `sql/`: as one script, and as formulas to inline where no macro is installed."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[1]
_DEFINITION = re.compile(r"^CREATE OR REPLACE MACRO (\w+)(.*?);$", re.MULTILINE | re.DOTALL)
_OVERLOAD = re.compile(r"(?:\A|,\n) *\n? *\(([\w, ]*)\) AS\s")


class Formula(NamedTuple):
    parameters: tuple[str, ...]
    body: str


@cache
def script() -> str:
    """Every macro that needs no Python, in load order."""
    folder = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
    return "\n".join(file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.sql")))


@cache
def formulas() -> dict[str, list[Formula]]:
    """The scalar, window and aggregate macros by name, each with its overloads."""
    found = {}
    for name, definition in _DEFINITION.findall(script()):
        _, *pieces = _OVERLOAD.split(definition)
        if pieces and not pieces[1].lstrip().startswith("TABLE"):
            found[name] = [
                Formula(tuple(re.findall(r"\w+", parameters)), body)
                for parameters, body in zip(pieces[::2], pieces[1::2], strict=True)
            ]
    return found
