"""Names for the types of the arrays that drivers and kernels pass each other."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Ints = NDArray[np.int64]
type Codes = NDArray[np.int32]
type Flags = NDArray[np.bool_]
