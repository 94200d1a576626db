"""The radiometric correction of a scene: a gain and an offset for each band."""

from dataclasses import dataclass
from typing import Self

from zoo.core.raster.cube import FloatArray


@dataclass(frozen=True, eq=False)
class BandCorrection:
    """The map from a spectrum x to `gain` · x + `offset`."""

    gain: FloatArray
    """(bands,), positive."""
    offset: FloatArray
    """(bands,)."""
    reliability: float = 1
    """In [0, 1]: near 0 if the correction is so large that little of the ground's signal can be left, as under cloud.

    It multiplies the map's confidence.
    """

    def apply(self, spectra: FloatArray) -> FloatArray:
        """Returns the corrected `spectra` (…, bands)."""
        return spectra * self.gain + self.offset

    def invert(self) -> Self:
        """Returns the correction that undoes this one."""
        return type(self)(1 / self.gain, -self.offset / self.gain, self.reliability)
