"""The images of a scene's report. They are subsampled, so their size is independent of the scene's."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.core.pixels.classmap import ClassMap
from zoo.core.raster.bands import Spectra
from zoo.core.raster.cube import FloatArray
from zoo.core.raster.labels import Labels
from zoo.pixels.evaluation import ScoredPixels

MAX_IMAGE_SIZE, MAX_VIEWER_SIZE = 640, 2048
INFRARED_RED_GREEN_NM = (850, 660, 550)
TRUE_COLOUR_NAMES = ("red", "green", "blue")
CONFIDENCE_COLOUR_RAMP = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
CORRECT_COLOUR, ERROR_COLOUR, TRAINING_COLOUR = (190, 205, 220, 255), (215, 48, 39, 255), (20, 20, 20, 255)


def render_map_and_labels(class_map: ClassMap, scores: ScoredPixels) -> dict[str, Image.Image]:
    """Returns images of the "map" and of the "labels" that scored it, in the same size and colours."""
    image, labels = class_map.picture(MAX_IMAGE_SIZE), scores.labels
    canvas = np.zeros((image.height, image.width, 4), np.uint8)
    rows, cols = labels.rows * image.height // class_map.shape[0], labels.cols * image.width // class_map.shape[1]
    opaque_colours = np.pad(class_map.legend.colours, ((0, 0), (0, 1)), constant_values=255)
    canvas[rows, cols] = opaque_colours[scores.true_class_indices]
    return {"map": image, "labels": Image.fromarray(canvas)}


def select_display_bands(spectra: Spectra) -> list[int]:
    """Returns the bands to show as red, green and blue: colour infrared if possible, or else true colour."""
    if wavelengths := spectra.bands.wavelengths:
        centres = np.array([wavelengths[band] or np.inf for band in spectra.bands.kept_indices])
        nearest = [int(np.abs(centres - wavelength).argmin()) for wavelength in INFRARED_RED_GREEN_NM]
        if len(set(nearest)) == 3:
            return nearest
    names = [spectra.bands.names[band].casefold() for band in spectra.bands.kept_indices if spectra.bands.names]
    if set(TRUE_COLOUR_NAMES) <= set(names):
        return list(map(names.index, TRUE_COLOUR_NAMES))
    return [int(fraction * spectra.shape[2]) for fraction in (0.8, 0.4, 0.15)]


def render_false_colour(values: FloatArray) -> Image.Image:
    """Stretches each of the three bands of `values` separately, which bounds the memory of a large image."""
    return Image.merge("RGB", [Image.fromarray(_stretch_band(band)) for band in np.moveaxis(values, 2, 0)])


def _stretch_band(values: FloatArray) -> NDArray[np.uint8]:
    """Maps the 2nd and 98th percentiles to 0 and 255, and NaN to 255."""
    low, high = np.nanpercentile(values, [2, 98]).tolist() if np.isfinite(values).any() else (0, 0)
    scaled = (values - low) * (255 / ((high - low) or 1))
    return np.nan_to_num(scaled, copy=False, nan=255).clip(0, 255).astype(np.uint8)


def render_confidence(confidence: FloatArray) -> Image.Image:
    stops = np.linspace(0, 1, len(CONFIDENCE_COLOUR_RAMP))
    channels = [np.interp(np.nan_to_num(confidence), stops, channel) for channel in CONFIDENCE_COLOUR_RAMP.T]
    return Image.fromarray(np.stack([*channels, 255 * np.isfinite(confidence)], axis=2).astype(np.uint8))


def render_errors(size: tuple[int, ...], step: int, train: Labels | None, scores: ScoredPixels) -> Image.Image:
    """Errors are drawn last, so that subsampling by `step` hides none."""
    canvas = np.zeros((*size, 4), np.uint8)
    layers = [(train, TRAINING_COLOUR), (scores.labels[scores.is_correct], CORRECT_COLOUR)]
    ordered = layers if scores.cross_validated else layers[::-1]
    for pixels, colour in (*ordered, (scores.labels[~scores.is_correct], ERROR_COLOUR)):
        if pixels is not None:
            canvas[pixels.rows // step, pixels.cols // step] = colour
    return Image.fromarray(canvas)
