"""Which columns a model uses, of what kind, how gaps are met, and how they are scaled."""

from dmsql.features.encoding import MAX_WIDTH, Encoding
from dmsql.features.feature import Feature, label
from dmsql.features.learning import MISSING, SCALES, TARGET, Training, choose, learn
from dmsql.features.profiles import MAX_CATEGORIES, Profile

__all__ = [
    "MAX_CATEGORIES",
    "MAX_WIDTH",
    "MISSING",
    "SCALES",
    "TARGET",
    "Encoding",
    "Feature",
    "Profile",
    "Training",
    "choose",
    "label",
    "learn",
]
