"""The base classes of the parts that only the pixels task uses, and the types that they receive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.core.interfaces import Head
from zoo.core.raster.cube import FloatArray, IntArray
from zoo.core.raster.tiling import Layer, Window, expand_window


def select_valid_pixels(tile: FloatArray) -> FloatArray:
    """Returns the pixels of `tile` (h, w, channels) that have data, as (N, channels)."""
    pixels: FloatArray = tile[~np.isnan(tile[..., 0])]
    return pixels


class TilePart(nn.Module):
    """The base class of `Transform` and `Refiner`, which process a scene per tile, as float32 arrays (h, w, ·).

    The constructor may declare `channels`, the number of bands. A no-data pixel is NaN in every channel, in inputs
    and in outputs. Fitted statistics belong in buffers, so that they are saved with the model and do not depend on
    the tile. Tiles are processed in concurrent threads, so `reduce` and `forward` must not modify the part.
    """

    reduced_width: int
    """The number of channels that `reduce` returns."""
    margin: int = 0
    """The number of pixels of context that `forward` needs on each side of a tile."""
    sample_size: int = 0
    """If set, the samples that `fit` receives from a large scene include some patches of this many pixels a side."""

    def fit(self, samples: Sequence[FloatArray]) -> None:
        """Computes statistics from `samples`, unlabelled patches (h, w, bands) of the scene, and stores them.

        It is called before `reduce`. The default does nothing.
        """

    def reduce(self, spectra: FloatArray) -> FloatArray:
        """Returns (h, w, reduced_width) for `spectra` (h, w, bands). Each pixel must be independent of its neighbours.

        It runs on each strip as the cube is read, and only its result is stored.
        """
        raise NotImplementedError


class Transform(TilePart):
    """The base class of `features` parts for pixels, which turn spectra into the network's input channels.

    A subclass sets `reduced_width` and `width`, and implements `reduce`. The input of the network is
    `weighted(forward(reduce(spectra)))`, and each of its channels should be centred on 0.
    """

    width: int
    """The number of channels that `forward` and `weighted` return."""

    def forward(self, reduced: FloatArray) -> FloatArray:
        """Returns features (h, w, width) for `reduced` (h, w, reduced_width). The default returns `reduced`.

        `reduced` includes `margin` pixels around the tile, except at the scene's border. The caller crops them.
        """
        return reduced

    def bind_scene(self, reduced: Layer) -> Callable[[Window], FloatArray]:
        """Returns a function from a tile of the scene `reduced` (rows, columns, reduced_width) to its features.

        The default calls `forward` on the tile and its margin. Override it to share work between the tiles of a scene.
        """

        def compute_tile(tile: Window) -> FloatArray:
            expanded, inner = expand_window(tile, self.margin, reduced.shape)
            return self.forward(reduced[expanded])[inner]

        return compute_tile

    def tune(self, features: FloatArray, classes: IntArray) -> None:
        """Selects the settings of `weighted` from labelled pixels, and stores them. The default does nothing.

        `features` (N, width) is the output of `forward`, and `classes` (N,) the class indices. There is at most one
        training pixel from each connected patch of labels.
        """

    def weighted(self, features: FloatArray) -> FloatArray:
        """Returns `features` (…, width) after a cheap per-pixel step. The default returns them unchanged.

        Only this method may depend on `tune`, because cross-validation folds share the output of `forward`.
        """
        return features


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """N training pixels of a scene or a window. Indexing with a slice, a mask or indices selects a subset."""

    rows: IntArray
    """(N,): the row of each pixel."""
    cols: IntArray
    """(N,): the column of each pixel."""
    classes: IntArray
    """(N,): the class index of each pixel."""
    groups: IntArray
    """(N,): the id of each pixel's connected patch of labels. Hold out entire groups when validating."""

    @classmethod
    def create_empty(cls) -> Self:
        """Returns an instance with no pixels."""
        return cls(*np.empty((4, 0), np.int64))

    @classmethod
    def concatenate(cls, pixel_sets: Sequence[Self]) -> Self:
        """Returns the pixels of all `pixel_sets`, in order."""
        return cls(*np.hstack([[pixels.rows, pixels.cols, pixels.classes, pixels.groups] for pixels in pixel_sets]))

    def __getitem__(self, index: slice | IntArray | NDArray[np.bool_]) -> Self:
        return type(self)(self.rows[index], self.cols[index], self.classes[index], self.groups[index])

    @property
    def pixels(self) -> IntArray:
        """(N, 2): the row and column of each pixel."""
        return np.stack([self.rows, self.cols], axis=1)

    def is_inside(self, window: Window) -> NDArray[np.bool_]:
        """Returns a mask (N,) of the pixels inside `window`, a pair of row and column slices."""
        rows, cols = window
        is_in_rows = (rows.start <= self.rows) & (self.rows < rows.stop)
        is_in_cols = (cols.start <= self.cols) & (self.cols < cols.stop)
        return np.asarray(is_in_rows & is_in_cols)

    def crop_to_window(self, window: Window) -> Self:
        """Returns the pixels inside `window`, with coordinates relative to its top-left corner."""
        cropped = self[self.is_inside(window)]
        return replace(cropped, rows=cropped.rows - window[0].start, cols=cropped.cols - window[1].start)

    def sample_class_balanced(self, count: int) -> Self:
        """Returns a reproducible random sample of up to `count` pixels, in round-robin order of the classes.

        The largest classes are therefore subsampled first.
        """
        shuffled = np.random.default_rng(0).permutation(len(self.classes))
        by_class = shuffled[np.argsort(self.classes[shuffled], kind="stable")]
        rank_in_class = np.arange(len(by_class)) - np.searchsorted(self.classes[by_class], self.classes[by_class])
        return self[by_class[np.argsort(rank_in_class, kind="stable")[:count]]]

    def select_densest_windows(self, windows: Sequence[Window], count: int) -> list[Window]:
        """Returns up to `count` of the `windows` that contain any of the pixels, by decreasing pixel count."""
        pixel_counts = np.array([self.is_inside(window).sum() for window in windows])
        return [windows[index] for index in np.argsort(-pixel_counts, kind="stable")[:count] if pixel_counts[index]]


class FittedHead(Head):
    """The base class of `head` parts that are fitted in one call after any gradient training, such as an SVM.

    A subclass implements `fit`, and a `forward` from features (B, features) to logits (B, classes). The fitted state
    belongs in buffers whose shapes depend only on the constructor's arguments. Only the pixels task supports it.
    """

    capacity: int = 65_536
    """The maximum number of pixels that `fit` receives."""

    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Fits the head to `features` (N, features) and the class indices `labels` (N,).

        The samples are in round-robin order of the classes. A class may have none, and must then never be predicted.
        """
        raise NotImplementedError


class ClassifierSample(NamedTuple):
    """The training data of a `FeatureClassifier`."""

    features: FloatArray
    """(N, features): the features of training pixels."""
    classes: IntArray
    """(N,): their class indices."""
    groups: IntArray
    """(N,): the ids of their connected patches of labels."""
    class_counts: IntArray
    """(classes,): the number of training pixels of each class before subsampling to N. It may be 0."""
    scene_features: FloatArray
    """(M, features): a random sample of the scene's pixels, without labels."""
    is_source: NDArray[np.bool_] | None = None
    """(N,): whether each training pixel is from a source, and not from the scene. None if none is."""
    source_features: FloatArray | None = None
    """As `scene_features`, for the sources."""


class ClassifierOutput(NamedTuple):
    """The prediction of a `FeatureClassifier`."""

    probabilities: Tensor
    """(B, classes). Each row sums to 1."""
    familiarity: Tensor
    """(B,) in [0, 1]: near 0 for a pixel unlike every training pixel. It multiplies the map's confidence."""


class FeatureClassifier(nn.Module):
    """The base class of `classifier` parts, which classify each pixel from the network's input, beside the network.

    The constructor may declare `features` and `classes`. The fitted state belongs in buffers whose shapes depend only
    on the constructor's arguments. It is published with the model, so it must not contain single pixels.
    """

    weight: float = 0.5
    """Its share of the averaged probabilities. The network has the rest."""
    capacity: int = 4096
    """The maximum number of training pixels that `fit` receives."""

    def fit(self, sample: ClassifierSample) -> None:
        """Fits the classifier. A class without training pixels must never be predicted."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> ClassifierOutput:
        """Classifies `features` (B, features)."""
        raise NotImplementedError


class Locator(nn.Module):
    """The base class of `head` parts that classify by position relative to the training pixels.

    A subclass implements `locate`. Such a head can map only the scene that it was fitted to.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        """The number of classes."""

    def forward(self, features: Tensor) -> Tensor:
        """Returns zero logits (B, classes), because `features` (B, features) contain no position."""
        return features.new_zeros(len(features), self.classes)

    def locate(self, tile: Window, anchors: LabelledPixels) -> FloatArray:
        """Returns finite class probabilities (h, w, classes) for `tile`, a pair of row and column slices.

        `anchors` is all the scene's training pixels. Both arguments are in scene coordinates.
        """
        raise NotImplementedError


class TuningSample(NamedTuple):
    """A window of the training scene, on which `Refiner.tune` evaluates its settings."""

    guide: FloatArray
    """(h, w, reduced_width): the output of the refiner's `reduce`."""
    features: FloatArray
    """(h, w, width): the network's input."""
    anchors: LabelledPixels
    """The training pixels in the window, relative to its top-left corner."""


class Refiner(TilePart):
    """The base class of `refiner` parts for pixels, which improve class probabilities by using spatial context.

    A subclass sets `reduced_width`, and implements `reduce` and `forward`. The output of `reduce` is the guide
    image that `forward` receives.
    """

    def tune(self, trials: Sequence[TuningSample], classes: int) -> None:
        """Selects settings after training, and stores them in buffers. The default does nothing.

        `trials` is the windows with the most training pixels, and `classes` is the number of classes.
        """

    def forward(self, probabilities: FloatArray, guide: FloatArray, anchors: LabelledPixels) -> FloatArray:
        """Returns refined probabilities (h, w, classes), which sum to 1 at each valid pixel.

        `probabilities` (h, w, classes) is the head's output, and `guide` (h, w, reduced_width) that of `reduce`. Both
        include `margin` pixels around the tile, except at the scene's border. `anchors` is the training pixels in
        that window, relative to its top-left corner. It is empty for a scene that the model was not fitted to.
        """
        raise NotImplementedError
