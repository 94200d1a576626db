"""Class maps that are built without a model."""

import numpy as np

from zoo.core.legend import Legend
from zoo.core.pixels.classmap import ClassMap
from zoo.core.raster.cube import Cube

NAMES = ("<b>x</b>", "=1+1", "Forêt & pré")
TRANSFORM = (20, 0, 384000, 0, -20, 5818000)


def build_class_map(class_numbers, confidence=0.9, ids=(2, 6, 10), threshold=0, crs="EPSG:32633", transform=TRANSFORM):
    """`class_numbers` holds each pixel's index in `ids` plus 1, or 0 for no-data."""
    channels = np.stack(np.broadcast_arrays(class_numbers - 1.0, confidence), axis=2, dtype=np.float32)
    channels[class_numbers == 0] = np.nan
    cube = Cube("cube", (*class_numbers.shape, 5), None, crs, transform)
    return ClassMap(cube, Legend(ids=ids, names=NAMES), channels, threshold)
