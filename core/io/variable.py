"""The common result of every format's reader: a lazily read array with its file's metadata."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zoo.core.raster.geolocation import Geolocation

Array = NDArray[Any]
Index = tuple[slice, ...]

NUMERIC_KINDS = "biuf"  # NumPy's dtype kinds for booleans, integers and floats.
FILL_THRESHOLD = 1e30  # No measurement is this large, but fill values that a header omits or rounds are.


@dataclass(frozen=True, eq=False)
class Variable:
    """An n-dimensional array in a file or in memory, read on demand."""

    name: str
    """The name within the file. Empty if the format stores a single array."""
    shape: tuple[int, ...]
    read: Callable[[Index], Array]
    """Takes one slice per axis. The result has the stored dtype, may be masked, and may be a view."""
    spatial_axes: tuple[int, int] | None = None
    """The indices of the row axis and the column axis, if the file specifies them."""
    prefers_bands_last: bool = True
    """Whether (rows, cols, bands) is the conventional axis order of the format."""
    chunk_shape: tuple[int, ...] | None = None
    """The shape of the storage blocks. Reading part of a block costs as much as reading all of it."""
    dimensions: tuple[str, ...] = ()
    """The name of each axis in a netCDF or HDF5 file."""
    is_categorical: bool = False
    """Whether CF attributes declare the values to be flags or classes."""
    nodata: tuple[float, ...] = ()
    scale: ArrayLike = 1.0
    offset: ArrayLike = 0.0
    crs: str | None = None
    transform: tuple[float, ...] | None = None
    is_flipped: bool = False
    """Whether `read` reverses the stored row order to put north at the top."""
    units: str = ""
    wavelengths: tuple[float | None, ...] | None = None
    flagged_bands: tuple[int, ...] = ()
    band_names: tuple[str, ...] | None = None
    geolocation: Geolocation | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    class_colours: Mapping[int, str] = field(default_factory=dict)
    """Each as "red,green,blue"."""

    def find_missing(self, values: Array) -> NDArray[np.bool_]:
        """Returns a mask of the `values` that are masked, equal to a `nodata` value, non-finite or fill values."""
        data = np.ma.getdata(values)
        is_missing = np.zeros_like(data, dtype=bool)
        if np.ma.is_masked(values):
            is_missing |= np.ma.getmaskarray(values)
        with np.errstate(over="ignore"):
            if data.dtype.kind == "f":
                is_missing |= ~((data > -FILL_THRESHOLD) & (data < FILL_THRESHOLD))  # Also true for NaN.
            for nodata_value in self.nodata:
                is_missing |= data == nodata_value
        return is_missing


def convert_to_nanometres(wavelengths: ArrayLike, units: str) -> tuple[float, ...] | None:
    """Returns `wavelengths` in nanometres, or None if they are not finite numbers or `units` is not a length.

    If `units` is empty or "unknown", values that are all below 30 are read as micrometres.
    """
    try:
        values = np.asarray(wavelengths, dtype=np.float64).ravel()
    except ValueError:
        return None
    if not values.size or not np.isfinite(values).all():
        return None
    factors = {
        ("nm", "nanometer", "nanometre"): 1.0,
        ("um", "μm", "micrometer", "micrometre", "micron"): 1e3,
        ("mm", "millimeter", "millimetre"): 1e6,
        ("m", "meter", "metre"): 1e9,
        ("", "unknown"): 1e3 if values.max() < 30 else 1.0,
    }
    unit = units.strip().casefold().removesuffix("s")
    factor = next((factor for unit_names, factor in factors.items() if unit in unit_names), None)
    return tuple((values * factor).round(6).tolist()) if factor else None
