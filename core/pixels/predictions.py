"""Per-pixel predictions, and their packing into the float channels of a layer."""

from typing import NamedTuple, Self

import numpy as np

from zoo.core.raster.cube import FloatArray


class PixelPredictions(NamedTuple):
    """Arrays of one shape, with NaN at no-data pixels. The field order is the channel order."""

    class_index: FloatArray
    confidence: FloatArray
    unrefined_class_index: FloatArray
    """The class index before the refiner."""
    familiarity: FloatArray
    """In [0, 1]: the factor by which `confidence` was reduced because the pixel is unlike the training pixels."""

    @classmethod
    def from_channels(cls, channels: FloatArray) -> Self:
        """Unpacks the first 4 channels. An array (…, 2) holds only the class index and the confidence."""
        class_index, confidence, *others = np.moveaxis(channels[..., :CHANNEL_COUNT], -1, 0)
        return cls(class_index, confidence, *(others or (class_index, np.ones_like(confidence))))

    def to_channels(self) -> FloatArray:
        """Packs the fields into an array (…, 4)."""
        return np.stack(self, axis=-1, dtype=np.float32)


CHANNEL_COUNT = len(PixelPredictions._fields)
