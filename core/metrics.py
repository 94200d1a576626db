"""Classification metrics, all in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zoo.core import notebook

CROSS_VALIDATION_CAVEAT = (
    "This is agreement with the training labels. To measure the map, run `zoo sample` and then `zoo evaluate`."
)


class ClassMetrics(NamedTuple):
    """The sample count, recall and precision of one class."""

    name: str
    samples: int
    recall: float | None
    """The producer's accuracy. None for a class with no samples to score."""
    precision: float | None
    """The user's accuracy. None for a class that was never predicted."""


class CalibrationBin(NamedTuple):
    """The predictions in one confidence interval. For a calibrated model, the mean `confidence` equals `accuracy`."""

    confidence: float
    accuracy: float
    samples: int


@dataclass(frozen=True, eq=False)
class Metrics:
    """A confusion matrix and the metrics that derive from it, in percent."""

    names: tuple[str, ...]
    """The class names, in the order of the rows and columns of `confusion`."""
    confusion: NDArray[np.int64]
    """Sample counts, with true classes in rows and predicted classes in columns."""
    calibration: tuple[CalibrationBin, ...] = ()
    """The accuracy in each non-empty confidence interval of width 0.1."""
    cross_validated: bool = False
    """Whether the metrics are the cross-validated agreement with the training labels, as no label was held out."""
    mapped_areas: tuple[float, ...] = ()
    """The area of each class in the map, in any unit. Only a report's cross-validated metrics have it."""

    @classmethod
    def of(
        cls,
        truth: NDArray[Any],
        predicted: NDArray[Any],
        names: Sequence[str],
        confidence: NDArray[Any] | None = None,
        cross_validated: bool = False,
    ) -> Self:
        """Returns the metrics of `predicted` against `truth`, both indices (N,) into `names`.

        `confidence` (N,), in [0, 1], is needed only for `calibration`.
        """
        class_count = len(names)
        cell_indices = np.ravel_multi_index((truth, predicted), (class_count, class_count))
        confusion = np.bincount(cell_indices, minlength=class_count**2).reshape(class_count, class_count)
        calibration = () if confidence is None else _compute_calibration(confidence, truth == predicted)
        return cls(tuple(names), confusion, calibration, cross_validated)

    @property
    def samples(self) -> int:
        """The number of labels that were scored."""
        return int(self.confusion.sum())

    @property
    def oa(self) -> float:
        """Overall accuracy."""
        return 100 * float(np.trace(self.confusion)) / self.samples

    @property
    def oa_interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of `oa`. It assumes independent samples, so it is too narrow for polygon labels."""
        # scipy.stats.binomtest gives the same interval, but importing scipy.stats takes almost half a second.
        accuracy, z_squared_over_n = self.oa / 100, 1.96**2 / self.samples
        centre = accuracy + z_squared_over_n / 2
        half_width = float(np.sqrt(z_squared_over_n * (accuracy * (1 - accuracy) + z_squared_over_n / 4)))
        denominator = 1 + z_squared_over_n
        return 100 * (centre - half_width) / denominator, 100 * (centre + half_width) / denominator

    @property
    def aa(self) -> float:
        """Average accuracy: the mean recall of the classes that have samples."""
        return float(np.mean([metrics.recall for metrics in self.per_class if metrics.recall is not None]))

    @property
    def area_weighted_oa(self) -> float | None:
        """The mean recall, weighted by `mapped_areas`. Unlike `oa`, it ignores how many labels each class was given."""
        pairs = [(item.recall, area) for item, area in zip(self.per_class, self.mapped_areas, strict=False)]
        scored = [(recall, area) for recall, area in pairs if recall is not None and area]
        return sum(recall * area for recall, area in scored) / sum(area for _, area in scored) if scored else None

    @property
    def kappa(self) -> float:
        """Cohen's κ = (observed − chance) / (1 − chance). It is 0 if the chance agreement is 1."""
        chance = 100 * float((self.confusion.sum(0) / self.samples) @ (self.confusion.sum(1) / self.samples))
        return 100 * (self.oa - chance) / (100 - chance) if chance < 100 else 0.0

    @property
    def per_class(self) -> list[ClassMetrics]:
        """Each class's name, sample count, recall and precision. A metric whose denominator is 0 is None."""
        counts = zip(self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0), strict=True)
        return [
            ClassMetrics(name, int(actual), _to_percent(correct, actual), _to_percent(correct, predicted))
            for name, (correct, actual, predicted) in zip(self.names, counts, strict=True)
        ]

    def headline(self) -> dict[str, float]:
        """Returns `oa`, `aa` and `kappa` by name, in percent."""
        return {"oa": self.oa, "aa": self.aa, "kappa": self.kappa}

    def to_dict(self) -> dict[str, Any]:
        """Returns the metrics as JSON-serialisable data.

        Cross-validated metrics are nested under "cross_validated", so that no script reads them as held-out metrics.
        """
        values = self.headline() | {
            "samples": self.samples,
            "per_class": [metrics._asdict() for metrics in self.per_class],
            "confusion": self.confusion.tolist(),
        }
        if not self.cross_validated:
            return values
        return {
            "cross_validated": values | {"area_weighted_oa": self.area_weighted_oa, "note": CROSS_VALIDATION_CAVEAT}
        }

    def __repr__(self) -> str:
        return format_summary(self.oa, self.aa, self.kappa, self.samples, self.cross_validated, self.area_weighted_oa)

    def _repr_html_(self) -> str:
        rows = [
            (name, f"{samples:,}", *("–" if value is None else f"{value:.1f}" for value in percentages))
            for name, samples, *percentages in self.per_class
        ]
        tables = [notebook.render_table(("Class", "Labels", "Recall (%)", "Precision (%)"), rows)]
        if len(self.names) <= notebook.MAX_MATRIX_SIZE:
            tables.append(notebook.render_confusion(self.names, self.confusion.tolist()))
        return notebook.render_panels(repr(self), *tables)


def format_summary(
    oa: float, aa: float, kappa: float, samples: int, cross_validated: bool, area_weighted_oa: float | None
) -> str:
    """Returns the metrics on one line, with the number and kind of labels that were scored."""
    label_kind = (
        f"labels (a cross-validated estimate). {CROSS_VALIDATION_CAVEAT}" if cross_validated else "held-out labels"
    )
    weighted = "" if area_weighted_oa is None else f" ({area_weighted_oa:.2f} weighted by mapped area)"
    return f"OA {oa:.2f}{weighted}, AA {aa:.2f}, kappa {kappa:.2f} on {samples:,} {label_kind}"


def _to_percent(count: int, total: int) -> float | None:
    return 100 * float(count / total) if total else None


def _compute_calibration(confidence: NDArray[Any], is_correct: NDArray[np.bool_]) -> tuple[CalibrationBin, ...]:
    bin_indices = np.minimum(confidence * 10, 9).astype(int)
    masks = (bin_indices == index for index in np.unique(bin_indices))
    return tuple(
        CalibrationBin(100 * float(confidence[mask].mean()), 100 * float(is_correct[mask].mean()), int(mask.sum()))
        for mask in masks
    )
