"""The user's description of a scene."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.raster.cube import ArrayOrPath
from zoo.core.raster.labels import Labels

LabelSource = ArrayOrPath | Labels


@dataclass(frozen=True, eq=False)
class Scene:
    """A cube and its labels, each an array or a file path. The other fields override the files' metadata."""

    cube: "ArrayOrPath | Sequence[ArrayOrPath | Scene]"
    """The spectra. The items of a list, or the band files of a directory, are stacked on the finest grid."""
    labels: LabelSource | list[LabelSource] | tuple[LabelSource, ...] | None = None
    """The class labels. The items of a list are merged."""
    class_names: Mapping[int, str] | Mapping[str, str] | Sequence[str] | None = None
    """A mapping from class id to name, or a list of the names of ids 1, 2 and so on."""
    wavelengths: Sequence[float | None] | None = None
    """Band centres in nanometres, with None for a band that has none."""
    labels_crs: str | None = None
    """The CRS of `x,y` labels, such as "EPSG:4326", if it differs from the cube's."""
    axes: str | None = None
    """The order of an array's axes, such as "bands,rows,cols", if it cannot be inferred from the labels."""
    name: str | None = None
    """The scene's name in the model card. If it is None, the card does not name the user's data."""
    credit: str | None = None
    """The data's authors and licence, for the model card and the report."""
    bands: Sequence[int | str] | None = None
    """The bands to use, in this order, by number from 1 or by name."""
    mask: ArrayOrPath | None = None
    """A raster or a vector file. Its non-zero pixels, or those under its polygons, are no-data."""
    nodata: float | None = None
    """The stored value that means no-data, for a cube whose file does not declare it."""
    labels_nodata: float | None = None
    """The value that means unlabelled, for labels whose file does not declare it. 0 is then a class."""
    class_map: Mapping[str, str | None] | None = None
    """Maps a class id or name in the labels to a class name, or to None to leave that class out."""
    check_values: bool = True
    """Whether a trained model refuses this scene if its values suggest other units or another band order."""
    keep_bad_bands: bool = False
    """Whether the bands that the header marks as bad are used."""
    mosaic: bool = False
    """Whether the items of `cube` are tiles that are joined into one scene, instead of bands that are stacked."""

    @property
    def members(self) -> "list[Scene]":
        """The items of `cube` as scenes if it is a list, or else an empty list."""
        if not isinstance(self.cube, list | tuple):
            return []
        return [item if isinstance(item, Scene) else Scene(item) for item in self.cube]

    @property
    def band_list(self) -> tuple[int | str, ...]:
        """`bands` as numbers and names, which is empty if all bands are used."""
        return parse_band_list(self.bands)

    @property
    def label_list(self) -> list[LabelSource]:
        """`labels` as a list, which is empty if there are none."""
        if isinstance(self.labels, list | tuple):
            return list(self.labels)
        return [] if self.labels is None else [self.labels]

    @property
    def names_by_id(self) -> dict[int, str]:
        """`class_names` as a mapping from class id to name."""
        class_names = () if self.class_names is None else self.class_names
        if isinstance(class_names, Sequence | np.ndarray) and not isinstance(class_names, str):
            return dict(enumerate(map(str, class_names), 1))
        if isinstance(class_names, Mapping):
            with suppress(TypeError, ValueError):
                return {int(key): str(name) for key, name in class_names.items()}
        raise ZooError(
            "class_names takes ids mapped to names, as in {1: 'Water'}, or a list of names starting at id 1."
        )


def parse_band_list(selection: Sequence[int | str] | None) -> tuple[int | str, ...]:
    """Returns `selection` as numbers and names. A string is split at its commas."""
    bands: object = selection.split(",") if isinstance(selection, str) else selection
    if bands is None:
        return ()
    items = [str(band).strip() for band in (bands if isinstance(bands, Iterable) else [bands])]
    if not items or not all(items):
        raise ZooError(f"bands={selection!r} has no band or an empty name. Give numbers from 1, or band names.")
    return tuple(int(item) if item.isdecimal() else item for item in items)
