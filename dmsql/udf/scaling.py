"""`dm_scaler` and `dm_imputer`."""

from dmsql.algorithms.imputing import Imputer, imputer
from dmsql.algorithms.scaling import Scaler, scaler
from dmsql.udf.entry import Entry, Like, model_table


def _outputs(macro: str) -> Like:
    columns = 'COLUMNS(__dm_names("columns"))'
    return Like(f"(SELECT struct_pack(UNPACK({macro}({columns}))) FROM __dm_source_rows LIMIT 0)")


ENTRIES = [
    Entry(
        "dm_scaler",
        scaler,
        {"source": ["columns"]},
        model_table(Scaler, outputs=_outputs("__dm_as_number")),
        "Learn each column's center and scale, for dm_transform. "
        "Example: FROM dm_scaler('customers', ['age', 'income'])",
    ),
    Entry(
        "dm_imputer",
        imputer,
        {"source": ["columns"]},
        model_table(Imputer, outputs=_outputs("__dm_filled_type")),
        "Learn a fill for each column's gaps, for dm_transform. "
        "Example: FROM dm_imputer('customers', ['age', 'region'])",
    ),
]
