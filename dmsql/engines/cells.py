"""The types of a text file's columns, settled from every cell and not from a sample."""

import re

import polars as pl

from dmsql import syntax
from dmsql.engines.duckdb import DuckDB
from dmsql.syntax import Node, fill

MARKS = ["NA", "N/A", "n/a", "#N/A", "?", "NULL", "null", "NaN", "nan", "-"]
_SPACE = "[ \u00a0\u202f']"
_EXPONENT = r"([eE][+-]?\d+)?"
# The first that matches a cell is its form.
_FORMS = {
    "integer": r"[+-]?(0|[1-9]\d{0,17})",
    "code": r"[+-]?\d+",  # A leading zero, or too many digits to be a quantity.
    "either point": r"[+-]?[1-9]\d{0,2}\.\d{3}",
    "either comma": r"[+-]?[1-9]\d{0,2},\d{3}",
    "point": rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|[1-9]\d{{0,2}}(,\d{{3}})+(\.\d*)?)",
    "comma": rf"[+-]?(\d*,\d+{_EXPONENT}|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d*)?)",
    "spaced": rf"[+-]?([1-9]\d{{0,2}}({_SPACE}\d{{3}})+([.,]\d+)?|(?i:inf|infinity))",
    "boolean": r"(?i:true|false)",
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?",
    "instant": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)",
}
_BITS = {form: 1 << bit for bit, form in enumerate([*_FORMS, "text", *MARKS])}
_NUMBERS = {"integer", "either point", "either comma", "point", "comma", "spaced"}
_TYPES = [
    ({"integer"}, "BIGINT"),
    ({"boolean"}, "BOOLEAN"),
    ({"date"}, "DATE"),
    ({"date", "timestamp"}, "TIMESTAMP"),
    ({"instant"}, "TIMESTAMPTZ"),
]


def settle(
    engine: DuckDB, cells: str, decimal: str | None, semicolons: bool
) -> tuple[str, dict[str, str]]:
    """From a query of text cells to a typed one, and the doubts about ambiguous columns."""

    def over(tree: Node, inner: str) -> str:
        return engine.dialect.render(tree, {"cells": inner})

    names = list(engine.describe(cells))
    trimmed = {
        name: fill("nullif(trim(:cell, :blank), '')", cell=syntax.column(name), blank=" \t\u00a0")
        for name in names
    }
    cells = over(fill("SELECT :trimmed FROM cells", trimmed=trimmed), cells)
    filled = syntax.any_of([fill(":cell IS NOT NULL", cell=syntax.column(name)) for name in names])
    cells = over(fill("SELECT * FROM cells WHERE :filled", filled=filled), cells)

    # One expression serves every column, however many there are.
    survey = engine.fetch(f"SELECT bit_or({engine.dialect.render(_form())}) FROM ({cells})")
    seen = {
        name: {form for form, bit in _BITS.items() if bit & (bits or 0)}
        for name, bits in zip(names, survey.row(0), strict=True)
    }
    forms = {name: found - set(MARKS) for name, found in seen.items()}
    numeric = [name for name in names if forms[name] and forms[name] <= _NUMBERS]
    marks = sorted({mark for name in numeric for mark in seen[name] if mark in MARKS})
    signs = {form for name in numeric for form in forms[name]} & {"point", "comma"}
    signs |= {"semicolons"} if semicolons and not signs else set()  # Which hint at decimal commas.

    typed, doubts = {}, {}
    for name in names:
        cell = syntax.column(name)
        if not seen[name] and re.fullmatch(r"column\d+", name):
            continue  # A separator at the end of every line.
        sql_type = next((kind for fits, kind in _TYPES if set() < forms[name] <= fits), None)
        sql_type = sql_type if seen[name] else "DOUBLE"
        if sql_type:
            typed[name] = fill(f"TRY_CAST(:cell AS {sql_type})", cell=cell)
        elif name in numeric and (sign := _decimal_sign(forms[name], signs, decimal)):
            typed[name] = _number(cell, sign, plain=not forms[name] & {"spaced"})
        else:
            typed[name] = cell
            if marks:
                typed[name] = fill("CASE WHEN :c NOT IN (:marks) THEN :c END", c=cell, marks=marks)
            if name in numeric:
                example = over(_example(cell, forms[name]), cells)
                doubts[name] = _doubt(
                    name, engine.fetch(example).to_series(), forms[name] >= {"point", "comma"}
                )
    return over(fill("SELECT :typed FROM cells", typed=typed), cells), doubts


def _form(cell: Node | None = None) -> Node:
    cell = cell or fill("COLUMNS(*)")
    matches = {
        form: fill("regexp_full_match(:cell, :pattern)", cell=cell, pattern=pattern)
        for form, pattern in _FORMS.items()
    }
    for form, sql_type in [("date", "DATE"), ("timestamp", "TIMESTAMP"), ("instant", "TIMESTAMP")]:
        real = fill(f"TRY_CAST(:cell AS {sql_type}) IS NOT NULL", cell=cell)
        matches[form] = syntax.all_of([matches[form], real])
    matches |= {mark: fill(":cell = :mark", cell=cell, mark=mark) for mark in MARKS}
    branches = [(condition, _BITS[form]) for form, condition in matches.items()]
    return syntax.case([(fill(":cell IS NULL", cell=cell), 0), *branches], _BITS["text"])


def _decimal_sign(forms: set[str], in_file: set[str], given: str | None) -> str | None:
    """What the column itself shows, or else what the caller says, or else the rest of the file."""
    shown = forms & {"point", "comma"}
    if len(shown) == 2:
        return None
    if shown:
        return "," if shown == {"comma"} else "."
    if given:
        return given
    if "either comma" in forms:
        return "," if in_file == {"comma"} and "either point" not in forms else None
    return None if "either point" in forms and in_file & {"comma", "semicolons"} else "."


def _number(cell: Node, sign: str, plain: bool) -> Node:
    if not plain:
        cell = fill("regexp_replace(:cell, :space, '', 'g')", cell=cell, space=_SPACE)
    if sign == ",":
        cell = fill("replace(replace(:cell, '.', ''), ',', '.')", cell=cell)
    else:
        cell = fill("replace(:cell, ',', '')", cell=cell)
    return fill("TRY_CAST(:cell AS DOUBLE)", cell=cell)


def _example(cell: Node, forms: set[str]) -> Node:
    telling = (
        {"point", "comma"} if {"point", "comma"} <= forms else {"either point", "either comma"}
    )
    return fill(
        "SELECT min(:cell) AS example FROM cells WHERE :form IN (:bits) GROUP BY :form ORDER BY 1",
        cell=cell,
        form=_form(cell),
        bits=[_BITS[form] for form in sorted(telling)],
    )


def _doubt(name: str, examples: pl.Series, mixed: bool) -> str:
    values = " and ".join(map(repr, examples))
    if mixed:
        return f"The column {name!r} has both {values}. Use one decimal sign in the file."
    return (
        f"The column {name!r} has {values}, and the file does not show which sign is the decimal "
        'one. Open it with dmsql.table(path, decimal=".") or decimal=",".'
    )
