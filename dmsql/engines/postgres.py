"""PostgreSQL, through the user's ADBC connection. It needs only the right to read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import polars as pl
from sqlglot import exp
lazy import adbc_driver_manager

from dmsql.engines import warehouse_distances
from dmsql.engines.dialect import verbatim
from dmsql.engines.engine import Engine, log
from dmsql.engines.warehouse import WarehouseDialect, draft_name, schema_of, to_frame
from dmsql.errors import EngineError, InvalidArgument
from dmsql.interrupts import bracketed, cancellable, uninterrupted
from dmsql.syntax import Node

_DOUBLE = "DOUBLE PRECISION"
_SHARES = (
    f"(SELECT CAST(count(*) / sum(count(*)) OVER () AS {_DOUBLE}) AS __dm_p "
    "FROM unnest(array_agg(__dm_label({0}))) AS __dm_v WHERE __dm_v IS NOT NULL GROUP BY __dm_v) "
    "AS __dm_shares"
)
_MICROS = f"CAST(extract(epoch FROM {{0}}) * 1000000 AS {_DOUBLE})"
_NAME_BYTES = 63
_SINCE = "+ CAST(CAST({0} AS BIGINT) || ' microseconds' AS INTERVAL)"
_PAIRS = (
    "FROM (SELECT __dm_x, __dm_y, __dm_n - 1 AS __dm_i FROM unnest({0}, {1}) WITH ORDINALITY "
    "AS __dm_zipped(__dm_x, __dm_y, __dm_n)) AS __dm_pairs"
)
_ARRAYS = warehouse_distances.Arrays(
    total=f"(SELECT coalesce(sum(%s), 0) {_PAIRS})",
    largest=f"(SELECT coalesce(max(%s), 0) {_PAIRS})",
    length="cardinality(%s)",
    element="%s[%s]",
    fault=f"CAST(%s AS {_DOUBLE})",  # A cast that fails is the only way for a query to raise.
)

# In a transaction that the user opened, ADBC cannot return to a savepoint after an error. So the
# work runs in a block that catches its own errors, and leaves the message in a local setting.
_GUARDED = """DECLARE dmsql_rows refcursor := 'dmsql_rows';
BEGIN {statements}; PERFORM set_config('dmsql.fault', '', true);
EXCEPTION WHEN OTHERS OR query_canceled THEN PERFORM set_config('dmsql.fault', SQLERRM, true);
END"""
_PARENTS = """SELECT CAST(CAST(inhparent AS regclass) AS TEXT) AS name
FROM pg_inherits WHERE inhrelid = to_regclass({table})"""


class PostgresDialect(WarehouseDialect):
    name = "postgres"
    folds_case = True
    spellings: ClassVar[Mapping[str, str]] = {
        **WarehouseDialect.spellings,
        **warehouse_distances.spellings(_ARRAYS),
        "__dm_number": f"nullif(CAST({{0}} AS {_DOUBLE}), CAST('NaN' AS {_DOUBLE}))",
        "__dm_is_finite": f"abs({{0}}) < CAST('Infinity' AS {_DOUBLE})",
        "__dm_label": (
            "CASE WHEN pg_typeof({0}) IN ('real', 'double precision', 'numeric') "
            "AND CAST({0} AS TEXT) = 'NaN' THEN NULL ELSE {0} END"
        ),
        "__dm_finite": (
            f"CASE WHEN abs(__dm_number({{0}})) = 'Infinity' THEN CAST('Cannot scale an infinite "
            f"value: ' || __dm_number({{0}}) AS {_DOUBLE}) ELSE __dm_number({{0}}) END"
        ),
        "__dm_unscalable": f"CAST('Cannot scale values from ' || {{0}} AS {_DOUBLE})",
        "__dm_holds": (
            "{0} IS NOT NULL AND {1} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM unnest({1}) AS "
            "__dm_v WHERE __dm_v IS NOT NULL AND array_position({0}, __dm_v) IS NULL)"
        ),
        "__dm_text": 'CAST({0} AS TEXT) COLLATE "C"',
        "__dm_set_of": "array_agg(DISTINCT {0})",
        "__dm_once": "{0}",  # `rewrite` fences it.
        "dm_entropy": f"SELECT abs(sum(__dm_p * ln(__dm_p)) / ln(2.0)) FROM {_SHARES}",
        "dm_gini": f"SELECT 1 - sum(__dm_p * __dm_p) FROM {_SHARES}",
        "__dm_text_number": "CAST(CAST('x' || substr(md5({0}), 1, 15) AS BIT(60)) AS BIGINT)",
        "__dm_micros": _MICROS,
        "__dm_utc_micros": _MICROS,
        "__dm_from_micros": f"TIMESTAMP 'epoch' {_SINCE}",
        "__dm_from_utc_micros": f"TIMESTAMPTZ 'epoch' {_SINCE}",
    }

    def rewrite(self, node: Node) -> Node | None:
        if isinstance(node, exp.Alias) and node.alias != node.this.name:
            _require_short(node.alias)
        elif isinstance(node, exp.Select) and _is_costly(node):
            # A fence. Without it, the planner computes a column again wherever it is used.
            node.set("offset", exp.Offset(expression=verbatim("0")))
        return super().rewrite(node)

    def unpack(self, records: str, fields: Mapping[str, Node]) -> str:
        shape = ", ".join(f"{name} {self.text(kind)}" for name, kind in fields.items())
        return f"SELECT * FROM json_to_recordset({records}) AS records({shape})"


class Postgres(Engine):
    dialect = PostgresDialect()

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._inside = self._as_guest = False
        with _reporting():
            vendor = connection.adbc_get_info()["vendor_name"] if self._is_other() else None
        if vendor:
            raise InvalidArgument(f"con is an ADBC connection to {vendor}, not to PostgreSQL.")

    def describe(self, sql: str) -> dict[str, pl.DataType]:
        with self._reading(f"SELECT * FROM ({sql}) AS described LIMIT 0") as cursor:
            return schema_of(uninterrupted(cursor.fetch_arrow_table))

    def fetch(self, sql: str) -> pl.DataFrame:
        log.debug("%s", sql)
        with self._reading(sql) as cursor:
            return to_frame(cancellable(cursor.fetch_arrow_table, cursor.adbc_cancel))

    def batches(self, sql: str, rows: int) -> Iterator[pl.DataFrame]:
        log.debug("%s", sql)
        with self._reading(sql) as cursor:
            reader, stop = uninterrupted(cursor.fetch_record_batch), cursor.adbc_cancel
            try:
                while (batch := cancellable(lambda: next(reader, None), stop)) is not None:
                    yield from to_frame(batch).iter_slices(rows)
            except BaseException:
                if not self._as_guest:
                    stop()  # Or closing the cursor would read all the rest.
                raise

    def save(self, sql: str, name: Sequence[str], overwrite: bool) -> None:
        _require_short(name[-1][1:-1].replace('""', '"'))
        statements = self._replacing(sql, name) if overwrite else [_creating(sql, name)]
        block = "; ".join(f"EXECUTE {self.dialect.constant(each)}" for each in statements)
        with _reporting():
            if self._is_idle():
                with bracketed(lambda: self._begin("READ WRITE"), lambda _: self._roll_back()):
                    self._guarded(block)
                    uninterrupted(lambda: self._end(commit=True))
            else:
                self._guarded(block)

    def _replacing(self, sql: str, name: Sequence[str]) -> list[str]:
        """By way of a draft, since the query may read the table that it replaces."""
        if len(name) == 1:  # DROP would search the whole path, and CREATE takes its first schema.
            schema = self.fetch("SELECT quote_ident(current_schema()) AS name").item()
            name = [schema, *name] if schema else name
        table, draft = ".".join(name), [*name[:-1], draft_name()]
        parents = self.fetch(_PARENTS.format(table=self.dialect.constant(table)))
        for parent in parents["name"]:
            raise EngineError(f"PostgreSQL: replacing {table} would take its rows out of {parent}.")
        return [
            _creating(sql, draft),
            f"DROP TABLE IF EXISTS {table}",
            f"ALTER TABLE {'.'.join(draft)} RENAME TO {name[-1]}",
        ]

    @contextmanager
    def snapshot(self) -> Iterator[bool]:
        if self._inside:
            yield not self._as_guest
            return
        with bracketed(self._enter, lambda _: self._leave()):
            yield not self._as_guest

    def _enter(self) -> None:
        with _reporting():
            self._as_guest = not self._is_idle()
            if self._as_guest:
                self._execute("SAVEPOINT dmsql")
            else:
                self._begin("ISOLATION LEVEL REPEATABLE READ READ ONLY")
            self._execute("SET LOCAL jit = off")  # Compiling wide queries takes seconds.
        self._inside = True

    def _leave(self) -> None:
        self._inside = False
        self._roll_back(to_savepoint=self._as_guest)

    def _roll_back(self, to_savepoint: bool = False) -> None:
        with suppress(EngineError), _reporting():  # A dropped connection has nothing to undo.
            if to_savepoint:
                self._execute("ROLLBACK TO dmsql")
                self._execute("RELEASE dmsql")
            elif not self._is_idle():
                self._end(commit=False)

    @contextmanager
    def _reading(self, sql: str) -> Iterator[Any]:
        # A cursor that is lost half open would keep the user from closing the connection.
        new_cursor = bracketed(self._connection.cursor, lambda cursor: cursor.close())
        with self.snapshot(), _reporting(), new_cursor as cursor:
            if not self._as_guest:
                cancellable(lambda: cursor.execute(sql), cursor.adbc_cancel)
                yield cursor
                return
            whole = self.dialect.constant(f"WITH whole AS MATERIALIZED ({sql}) SELECT * FROM whole")
            self._guarded(
                f"OPEN dmsql_rows SCROLL FOR EXECUTE {whole}; "
                "MOVE FORWARD ALL IN dmsql_rows; MOVE ABSOLUTE 0 IN dmsql_rows"
            )
            # Outside that block, a cancel would abort the user's transaction.
            cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": "false"})
            uninterrupted(lambda: cursor.execute("FETCH ALL IN dmsql_rows"))
            yield cursor
            uninterrupted(lambda: self._execute("CLOSE dmsql_rows"))

    def _guarded(self, statements: str) -> None:
        def fault() -> Any:
            with self._connection.cursor() as cursor:
                return cursor.execute("SELECT current_setting('dmsql.fault')").fetchone()[0]

        block = self.dialect.constant(_GUARDED.replace("{statements}", statements))
        cancellable(lambda: self._execute(f"DO {block}"), self._connection.adbc_cancel)
        if message := uninterrupted(fault):
            raise EngineError(message)

    def _begin(self, mode: str) -> None:
        # Without autocommit, the driver has already sent BEGIN.
        self._execute(f"{'BEGIN' if self._autocommits() else 'SET TRANSACTION'} {mode}")

    def _end(self, commit: bool) -> None:
        if self._autocommits():
            self._execute("COMMIT" if commit else "ROLLBACK")
        elif commit:
            self._connection.commit()
        else:
            self._connection.rollback()

    def _execute(self, sql: str) -> None:
        """Call it off the main thread, where the driver would cancel it on Ctrl-C."""
        with self._connection.cursor() as cursor:
            cursor.execute(sql)

    def _is_other(self) -> bool:
        try:
            self._is_idle()  # Only PostgreSQL's driver can tell.
        except self._connection.ProgrammingError:
            return True
        return False

    def _is_idle(self) -> bool:
        return self._option("adbc.postgresql.transaction_status") == "idle"

    def _autocommits(self) -> bool:
        return self._option("adbc.connection.autocommit") == "true"

    def _option(self, name: str) -> str:
        return str(self._connection.adbc_connection.get_option(name))


def _creating(sql: str, name: Sequence[str]) -> str:
    return f"CREATE TABLE {'.'.join(name)} AS {sql}"


def _require_short(name: str) -> None:
    """PostgreSQL would cut a new name short in silence, perhaps to one that is taken."""
    if (size := len(name.encode())) > _NAME_BYTES:
        raise InvalidArgument(
            f"PostgreSQL allows {_NAME_BYTES} bytes in a name, and {name!r} has {size}. Shorten it."
        )


def _is_costly(select: exp.Select) -> bool:
    if select.args.get("limit") or isinstance(select.parent, exp.SetOperation):
        return False
    computes = any(column.find(exp.Mul, exp.Case, exp.MD5) for column in select.expressions)
    return computes and not select.args.get("offset")


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (adbc_driver_manager.Error, OSError) as error:
        # The driver repeats the query before the server's own message.
        message = re.split(r"(?:ERROR|FATAL):  ", str(error))[-1].partition("\nLINE ")[0]
        message = message.partition("\n. SQLSTATE")[0]
        raise EngineError(f"PostgreSQL: {message.strip()[-500:]}") from None
