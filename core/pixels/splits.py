"""Splitting labelled pixels into training and test sets. No polygon has pixels in both."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from zoo.core.config import Config
from zoo.core.errors import ZooError
from zoo.core.raster.cube import IntArray
from zoo.core.raster.labels import Labels, encode_positions

DISJOINT_BLOCK_SIZE, DISJOINT_GAP = 32, 8
"""For a disjoint split, in pixels: the size of a block, and the buffer around training pixels that is not scored."""

MaskRole = Literal["train", "test"]


class Split(NamedTuple):
    train: Labels
    test: Labels


class SplitMasks(NamedTuple):
    """The pixels that the user allows for training and for testing. An omitted mask is the other's complement."""

    train: Labels | None = None
    test: Labels | None = None

    @property
    def roles(self) -> tuple[MaskRole, ...]:
        """The roles of the masks that are not None."""
        masks: dict[MaskRole, Labels | None] = {"train": self.train, "test": self.test}
        return tuple(role for role, mask in masks.items() if mask is not None)

    def find_eligible_labels(self, labels: Labels) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Returns masks of the `labels` that may be used for training, and for testing."""
        in_train, in_test = (np.zeros(len(labels), bool) if mask is None else labels.is_among(mask) for mask in self)
        for role, mask, is_covered in zip(self._fields, self, (in_train, in_test), strict=True):
            if mask is not None and not is_covered.any():
                raise ZooError(f"The {role} mask covers no label. The labels must include the pixels of both masks.")
        if overlap_count := np.count_nonzero(in_train & in_test):
            raise ZooError(
                f"The train and test masks share {overlap_count:,} labelled pixels. Remove them from one mask."
            )
        return ~in_test if self.train is None else in_train, ~in_train if self.test is None else in_test


NO_MASKS = SplitMasks()


class SplitConfig(Config):
    """How the training labels are drawn. With the defaults, all labels are used for training."""

    shots: NonNegativeInt | None = None
    """The number of training pixels per class. With 0, only the sources train."""
    percent: Annotated[float, Field(gt=0, lt=100)] | None = None
    """The percentage of each class that is used for training."""
    folds: Annotated[int, Field(ge=2, le=1000)] | None = None
    """The number of folds, of which one trains. Successive seeds cover the folds of one partition, then the next."""
    disjoint: bool = False
    """Whether training labels come from half of the spatial blocks, and test labels from the other half."""

    @model_validator(mode="after")
    def _check_exclusive_fields(self) -> Self:
        if sum(value is not None for value in (self.shots, self.percent, self.folds)) > 1:
            raise ValueError("give only one of shots, percent and folds")
        return self

    def split(self, labels: Labels, seed: int, masks: SplitMasks = NO_MASKS, known_ids: Sequence[int] = ()) -> Split:
        """Returns the training and test subsets of `labels`.

        A class with no training pixel is excluded from both, unless it is among the `known_ids` that a source teaches.
        """
        can_train, can_test = masks.find_eligible_labels(labels)
        if self.disjoint:
            in_training_block = _is_in_training_block(labels, seed)
            can_train, can_test = can_train & in_training_block, can_test & ~in_training_block
        train = self._draw_training_labels(labels[can_train], seed)
        can_test &= np.isin(labels.ids, np.union1d(train.ids, known_ids)) & ~np.isin(labels.groups, train.groups)
        test = labels[can_test]
        return Split(train, test[~find_within_distance(test, train, DISJOINT_GAP)] if self.disjoint else test)

    def _draw_training_labels(self, labels: Labels, seed: int) -> Labels:
        if (shots := self.shots) is not None:
            return _sample_per_class(labels, lambda _: shots, seed)
        if percent := self.percent:
            return _sample_per_class(labels, lambda class_size: max(1, int(class_size * percent / 100 + 0.5)), seed)
        if self.folds:
            partition_seed, fold = divmod(seed, self.folds)
            return labels[np.isin(assign_folds(labels, self.folds, partition_seed), (fold, -1))]
        return labels


def find_within_distance(labels: Labels, others: Labels, max_distance: int) -> NDArray[np.bool_]:
    """Returns a mask of the `labels` whose Chebyshev distance to any of `others` is at most `max_distance`."""
    positions, other_positions = (np.stack([pixels.rows, pixels.cols], axis=1) for pixels in (labels, others))
    distances, _ = KDTree(other_positions).query(positions, p=np.inf, distance_upper_bound=max_distance + 0.5)
    return np.asarray(distances <= max_distance)


def _sample_per_class(labels: Labels, get_sample_size: Callable[[int], int], seed: int) -> Labels:
    """Returns `get_sample_size(class_size)` pixels of each class, or the entire class if it is smaller.

    The pixels come from up to half of a class's polygons, or from more if those are too small. The other pixels of
    those polygons are used for neither training nor testing.
    """
    hashes = _hash_positions(labels.rows, labels.cols, seed)
    is_selected = np.zeros(len(labels), bool)
    for class_id in np.unique(labels.ids):
        label_indices = np.flatnonzero(labels.ids == class_id)
        sample_size = get_sample_size(len(label_indices))
        group_ranks = _rank_groups(labels.groups[label_indices], hashes[label_indices])
        group_sizes = np.bincount(group_ranks)
        min_group_count = int(np.searchsorted(group_sizes.cumsum(), sample_size)) + 1
        candidates = label_indices[group_ranks < max(min_group_count, min(sample_size, len(group_sizes) // 2))]
        is_selected[candidates[np.argsort(hashes[candidates])[:sample_size]]] = True
    return labels[is_selected]


def assign_folds(labels: Labels, fold_count: int, seed: int) -> IntArray:
    """Returns the fold of each label, with the groups of every class spread evenly over `fold_count` folds.

    A class with a single pixel or polygon gets −1. It cannot be both trained on and scored, so it always trains.
    """
    hashes = _hash_positions(labels.rows, labels.cols, seed)
    folds = np.full(len(labels), -1)
    for offset, class_id in enumerate(np.unique(labels.ids)):
        is_in_class = labels.ids == class_id
        group_ranks = _rank_groups(labels.groups[is_in_class], hashes[is_in_class])
        if group_ranks.max() > 0:
            folds[is_in_class] = (group_ranks + offset) % fold_count
    return folds


def label_connected_patches(labels: Labels) -> IntArray:
    """Returns a patch id for each label. A patch is a 4-connected component of pixels of one class."""
    positions = encode_positions(labels.rows, labels.cols)
    right_and_below = encode_positions(labels.rows + np.array([[0], [1]]), labels.cols + np.array([[1], [0]]))
    neighbour_indices = np.searchsorted(positions, right_and_below).clip(max=len(labels) - 1)
    is_edge = (positions[neighbour_indices] == right_and_below) & (labels.ids[neighbour_indices] == labels.ids)
    edges = is_edge.nonzero()[1], neighbour_indices[is_edge]
    adjacency = coo_array((is_edge[is_edge], edges), shape=(len(labels),) * 2)
    return np.asarray(connected_components(adjacency, directed=False)[1], np.int64)


def _is_in_training_block(labels: Labels, seed: int) -> NDArray[np.bool_]:
    """Returns a mask of the `labels` in a random half of the blocks that contain any."""
    block_rows, block_cols = labels.rows // DISJOINT_BLOCK_SIZE, labels.cols // DISJOINT_BLOCK_SIZE
    block_ranks = _rank_groups(encode_positions(block_rows, block_cols), _hash_positions(block_rows, block_cols, seed))
    return np.asarray(block_ranks <= block_ranks.max() // 2)


def _rank_groups(groups: IntArray, hashes: NDArray[np.uint64]) -> IntArray:
    """Returns the rank of each pixel's group, with groups sorted by the hash of their first pixel."""
    _, first_indices, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(hashes[first_indices]))[inverse]


def _hash_positions(rows: IntArray, cols: IntArray, seed: int) -> NDArray[np.uint64]:
    """Returns a pseudo-random number for each pixel that depends only on its position and `seed` (SplitMix64).

    A sample therefore does not change when labels outside it are removed.
    """
    state = encode_positions(rows, cols).astype(np.uint64) + np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(multiplier)
    return np.asarray(state ^ state >> np.uint64(31))
