"""`DomainAdaptationClassifier`."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from zoo.core import distributed, limits
from zoo.core.errors import ZooError
from zoo.core.recipe import Recipe
from zoo.core.runtime.device import Runtime
from zoo.estimators.training import TrainingData, run_inference, train_network
from zoo.registry.overrides import fill_defaults

PartArgument = str | Mapping[str, Any]

TARGET_LABELS = (-1, "-1")
"""The values of `y` that mark a target row. NumPy converts −1 to a string in an array of strings."""


class DomainAdaptationClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that adapts from labelled source rows to unlabelled target rows, where `y` is −1.

    It standardises the columns with the source's statistics, and trains a hidden layer of `width` ReLU units and a
    `head` with AdamW, for `steps` batches of `batch_size` rows from each domain. The objective is the source's
    cross-entropy plus `weight` times the `alignment` of the hidden features. `weight` defaults to the alignment's own.
    With a `refiner`, it trains for `steps` more on the refined target labels. `sampler` draws the labelled rows.

    Each part is a registered name, or a dictionary of "name" and options. `alignment=None` disables adaptation.
    `device` is that of `Runtime`, and applies to `fit`: predictions run on the CPU.
    """

    def __init__(
        self,
        alignment: PartArgument | None = "lmmd",
        *,
        weight: float | None = None,
        refiner: PartArgument | None = None,
        head: PartArgument = "linear",
        sampler: PartArgument = "random",
        width: int = 256,
        steps: int = 200,
        batch_size: int = 64,
        learning_rate: float = 5e-3,
        device: str | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.alignment, self.weight, self.refiner, self.head, self.sampler = alignment, weight, refiner, head, sampler
        self.width, self.steps, self.batch_size, self.learning_rate = width, steps, batch_size, learning_rate
        self.device, self.random_state = device, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Trains on `X` (n, d), whose rows with the label −1 in `y` (n,) are the target. There may be none."""
        recipe, runtime = self._create_recipe(), Runtime.create(self.device)
        rows, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        is_target = _find_target_rows(labels)
        check_classification_targets(labels[~is_target])
        self.classes_, class_indices = np.unique(labels[~is_target], return_inverse=True)
        if len(self.classes_) < 2:
            raise ZooError(
                f"y has {len(self.classes_)} class(es) besides -1, which marks the target. Label at least two classes."
            )
        limits.check_limit(len(self.classes_), limits.MAX_CLASSES, "Classes in y", "Check that these are class labels.")
        self.scaler_ = StandardScaler().set_output(transform="default").fit(rows[~is_target])
        vectors, target_mask = self._standardise_rows(rows).float(), torch.from_numpy(is_target)
        data = TrainingData(vectors[~target_mask], torch.tensor(class_indices), vectors[target_mask])
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        with distributed.alone():
            network = train_network(recipe, data, seed, runtime)
        # In float64, a row's probabilities do not measurably depend on the other rows of its batch.
        self.network_ = network.cpu().double()
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns the probabilities (n, classes) of the rows of `X`, in the order of `classes_`."""
        check_is_fitted(self, "network_")
        rows = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        return run_inference(self.network_, self._standardise_rows(rows))[1].numpy()

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Returns the most probable class (n,) of each row of `X`."""
        class_indices = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[class_indices])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Returns the accuracy on the labelled rows, so that cross-validation can split the `y` of `fit`."""
        check_consistent_length(X, y, sample_weight)
        predictions, labels = self.predict(X), column_or_1d(y)
        is_labelled = ~_is_target_label(labels) | _is_target_label(self.classes_).any()
        if not is_labelled.any():
            raise ZooError("Every label in y is -1, so no row can be scored. Pass the true labels.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labelled]
        return float(accuracy_score(labels[is_labelled], predictions[is_labelled], sample_weight=weights))

    def _standardise_rows(self, rows: NDArray[Any]) -> Tensor:
        return torch.from_numpy(self.scaler_.transform(rows))

    def _create_recipe(self) -> Recipe:
        objective: dict[str, Any] = {"source": {"part": {"name": "cross-entropy", "smoothing": 0.1}, "on": "source"}}
        if self.alignment is not None:
            objective["alignment"] = {"part": self.alignment, "on": "both", "weight": self.weight, "ramp": True}
        training = {"steps": self.steps, "batch": self.batch_size, "lr": self.learning_rate}
        settings = {
            "task": "vectors",
            "backbone": "centre",
            "neck": {"width": self.width, "relu": True},
            "head": self.head,
            "sampler": self.sampler,
            "refiner": self.refiner,
            "objective": objective,
            "training": training | {"optimizer": "adamw", "weight_decay": 0.05, "schedule": "one-cycle"},
        }
        return fill_defaults(Recipe.parse(settings, f"The recipe of {type(self).__name__}"))


def _is_target_label(labels: NDArray[Any]) -> NDArray[np.bool_]:
    return np.array([label in TARGET_LABELS for label in labels.tolist()], bool)


def _find_target_rows(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Returns a mask of the target rows. If the only labels are −1 and 1, they are two classes, as for an SVM."""
    is_target = _is_target_label(labels)
    if is_target.any() and set(labels[~is_target].tolist()) == {1}:
        warnings.warn("y holds only -1 and 1, so they are two classes, and no row is a target row.", stacklevel=3)
        return np.zeros_like(is_target)
    return is_target
