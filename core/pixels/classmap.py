"""The prediction for a scene: a class and a confidence for every pixel."""

from dataclasses import dataclass, replace
from io import BytesIO
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.core import distributed, notebook
from zoo.core.errors import ZooError
from zoo.core.io import geotiff
from zoo.core.io.atomic import stage_file
from zoo.core.io.colour_table import ColourSource, read_colour_table
from zoo.core.legend import Legend
from zoo.core.pixels.predictions import CHANNEL_COUNT, PixelPredictions
from zoo.core.pixels.sieve import SievedPredictions, check_min_pixels, sieve_predictions
from zoo.core.raster.cube import Cube, FloatArray, IntArray
from zoo.core.raster.tiling import Layer, Window, get_strip_size, read_overview, split_into_tiles

MAP_FORMATS = (*geotiff.GEOTIFF_FORMATS, ".gpkg", ".png", ".npy")
MAX_PNG_SIZE, MAX_NOTEBOOK_SIZE = 4096, 700


@dataclass(frozen=True, eq=False, repr=False)
class ClassMap:
    """The predicted class and confidence of every pixel of a scene.

    A large map is kept on disk until `classes` or `confidence` is accessed.
    """

    cube: Cube
    """The scene that was classified."""
    legend: Legend
    """The classes' ids, names and colours."""
    verdicts: Layer
    """The raw predictions. The first two channels are the class index and its probability, with NaN at no-data."""
    threshold: float = 0
    """The minimum confidence. A pixel below it is unclassified."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and columns."""
        return self.cube.shape[:2]

    @property
    def classes(self) -> NDArray[Any]:
        """The user's class ids, (rows, columns), with `legend.nodata_id` at no-data and unclassified pixels."""
        return self._read_class_ids(self._full_window)

    @property
    def confidence(self) -> FloatArray:
        """The probability of the predicted class, (rows, columns), with NaN at no-data pixels."""
        return self._read_confidence(self._full_window).copy()

    @property
    def probabilities(self) -> FloatArray:
        """(rows, columns, classes), in the legend's order. It needs `predict(probabilities=True)`."""
        return self._read_probabilities(self._full_window).copy()

    def counts(self) -> IntArray:
        """Returns the number of pixels without a class, followed by the number in each class of `legend`."""
        return self._sum_by_class().astype(np.int64)

    def compute_hectares(self) -> NDArray[np.float64] | None:
        """Returns the mapped areas in the order of `counts`, or None without georeferencing."""
        from zoo.core.io.pixel_area import SQUARE_METRES_PER_HECTARE, PixelAreas  # It imports scipy.interpolate.

        pixel_areas = PixelAreas.from_cube(self.cube)
        return self._sum_by_class(pixel_areas.__getitem__) / SQUARE_METRES_PER_HECTARE if pixel_areas else None

    def sieve(self, min_pixels: int) -> Self:
        """Returns a map in which each region of fewer than `min_pixels` pixels has the class of its largest neighbour.

        Pixels that share an edge form a region. Pixels without a class stay so, and are no region's neighbour.
        """
        if check_min_pixels(min_pixels) == 1:
            return self
        return replace(self, verdicts=sieve_predictions(self.verdicts, self._read_class_numbers, min_pixels))

    def recolour(self, colours: ColourSource) -> Self:
        """Returns this map in other colours: a table's path, or a mapping such as {"Water": "#1f78b4", 3: "tan"}."""
        return replace(self, legend=self.legend.recolour(read_colour_table(colours)))

    def picture(self, side: int = MAX_PNG_SIZE) -> Image.Image:
        """Returns an RGBA image in the legend's colours, subsampled to at most `side` pixels in height and width."""
        colours = np.pad(self.legend.colours, ((0, 0), (0, 1)), constant_values=255)
        class_numbers = self._to_class_numbers(read_overview(self.verdicts, side, range(2))[0])
        return Image.fromarray(np.pad(colours, ((1, 0), (0, 0)))[class_numbers])

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Writes the map to `path` by its suffix: class ids (.tif or .npy), polygons (.gpkg) or colours (.png)."""
        distributed.run_on_rank_zero(lambda: self._write_classes(path, overwrite))

    def save_confidence(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Writes the confidence to `path` as a GeoTIFF."""
        distributed.run_on_rank_zero(lambda: self._write_confidence(path, overwrite))

    def save_probabilities(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Writes `probabilities` to `path` as a GeoTIFF with one band per class."""
        distributed.run_on_rank_zero(lambda: self._write_probabilities(path, overwrite))

    def _write_classes(self, path: str | PathLike[str], overwrite: bool) -> None:
        with stage_file(path, overwrite, MAP_FORMATS) as staged_path:
            suffix = staged_path.suffix.lower()
            if suffix == ".png":
                self.picture().save(staged_path)
            elif suffix == ".gpkg":
                from zoo.core.pixels.geopackage import write_polygons

                write_polygons(staged_path, self.cube, self.legend, self._read_class_numbers, self._read_confidence)
            elif suffix == ".npy":
                # When `np.save` writes to a file directly, it ignores a write error that occurs on close.
                np.save(buffer := BytesIO(), self.classes)
                staged_path.write_bytes(buffer.getbuffer())
            else:
                tags = self._create_threshold_tags() if self.threshold else {}
                geotiff.write_band(staged_path, self.cube, self._read_class_ids, self.legend, **tags)

    def _create_threshold_tags(self) -> dict[str, float]:
        data_count = int(self._sum_by_class(lambda window: ~np.isnan(self._read_confidence(window))).sum())
        return {geotiff.THRESHOLD_TAG: self.threshold, geotiff.DATA_COUNT_TAG: data_count}

    def _write_confidence(self, path: str | PathLike[str], overwrite: bool) -> None:
        with stage_file(path, overwrite, geotiff.GEOTIFF_FORMATS) as staged_path:
            geotiff.write_band(staged_path, self.cube, self._read_confidence)

    def _write_probabilities(self, path: str | PathLike[str], overwrite: bool) -> None:
        with stage_file(path, overwrite, geotiff.GEOTIFF_FORMATS) as staged_path:
            geotiff.write_bands(staged_path, self.cube, self._read_probabilities, self.legend.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.classes, dtype)

    def __repr__(self) -> str:
        return f"ClassMap({self.shape[0]} × {self.shape[1]} pixels, {len(self.legend)} classes)"

    def _repr_html_(self) -> str:
        counts, hectares = self.counts()[1:], self.compute_hectares()
        columns = {
            "Class": self.legend.names,
            "Id": self.legend.ids,
            "Pixels": [f"{count:,}" for count in counts],
            "Coverage (%)": [f"{100 * count / max(counts.sum(), 1):.1f}" for count in counts],
        }
        if hectares is not None:
            columns["Mapped area (ha)"] = list(map(format_hectares, hectares[1:]))
        table = notebook.render_table(list(columns), zip(*columns.values(), strict=True), self.legend.hex_colours)
        image = notebook.render_image(self.picture(MAX_NOTEBOOK_SIZE), "Class map")
        return notebook.render_panels(repr(self), image, table)

    @property
    def _full_window(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def _read_class_ids(self, window: Window) -> NDArray[Any]:
        ids = self.legend.nodata_id, *self.legend.ids
        return np.array(ids, np.min_scalar_type(max(ids)))[self._read_class_numbers(window)]

    def _read_confidence(self, window: Window) -> FloatArray:
        return PixelPredictions.from_channels(self.verdicts[window]).confidence

    def _read_probabilities(self, window: Window) -> FloatArray:
        if self.verdicts.shape[2] <= CHANNEL_COUNT:
            raise ZooError("This map does not hold class probabilities. Make it with predict(probabilities=True).")
        return self.verdicts[window][..., CHANNEL_COUNT:]

    def _read_class_numbers(self, window: Window) -> NDArray[np.uint16]:
        return self._to_class_numbers(self.verdicts[window])

    def _sum_by_class(self, read_weights: geotiff.WindowReader | None = None) -> NDArray[np.float64]:
        sums = np.zeros(len(self.legend) + 1)
        for strip in split_into_tiles(self.shape, *get_strip_size(self.verdicts.shape)):
            weights = read_weights(strip).ravel() if read_weights else None
            sums += np.bincount(self._read_class_numbers(strip).ravel(), weights, len(sums))
        return sums

    def _to_class_numbers(self, channels: FloatArray) -> NDArray[np.uint16]:
        """Returns each pixel's class index plus 1, or 0 at no-data and unclassified pixels."""
        predictions = PixelPredictions.from_channels(channels)
        threshold = 0 if isinstance(self.verdicts, SievedPredictions) else self.threshold  # Applied before sieving.
        return np.where(predictions.confidence >= threshold, predictions.class_index + 1, 0).astype(np.uint16)


def format_hectares(hectares: float) -> str:
    return f"{hectares:,.2f}" if hectares >= 1 else f"{hectares:.2g}"
