"""The input and the outcome of fitting a pixel model."""

from collections.abc import Sequence
from dataclasses import dataclass

from zoo.cards.config import ModelConfig
from zoo.core.pixels.scene import Scene
from zoo.core.runtime.device import Runtime
from zoo.pixels.cross_validation import CrossValidation
from zoo.pixels.data import PixelDomain
from zoo.pixels.evaluation import ScoredPixels
from zoo.pixels.features import SceneFeatures
from zoo.pixels.holdout import Holdout
from zoo.pixels.initialisation import PixelPlan
from zoo.pixels.inputs import resolve_scene_location
from zoo.pixels.prediction import ScenePrediction
from zoo.pixels.shift import SceneShift
from zoo.pixels.training import FitResult


@dataclass(frozen=True, eq=False)
class PixelTask:
    """The recipe and the data that a model was created with."""

    plan: PixelPlan
    target: PixelDomain | None
    sources: Sequence[PixelDomain]
    pretrained_holdout: Holdout
    """What the pretrained checkpoint was trained on."""

    @property
    def notes(self) -> list[str]:
        source_notes = (f"{source.cube.name}: {note}" for source in self.sources for note in source.notes)
        return [*(self.target.notes if self.target else ()), *source_notes]

    def locate_target(self) -> Scene | None:
        """Returns the checkpoint's target from its stored location, or None if `target` is already open."""
        return None if self.target else resolve_scene_location(self.pretrained_holdout.location)


@dataclass(frozen=True, eq=False)
class PixelRun:
    """The outcome of one `fit`."""

    result: FitResult
    features: SceneFeatures
    config: ModelConfig
    holdout: Holdout
    cross_validation: CrossValidation
    has_test_labels: bool
    notes: tuple[str, ...]
    shift: SceneShift | None
    """None unless a source shares the head."""

    def score_target(self, prediction: ScenePrediction, runtime: Runtime) -> ScoredPixels | None:
        """Scores the target's `prediction` on its held-out labels, or cross-validates if there are none."""
        return prediction.score_held_out() if self.has_test_labels else self.cross_validation.compute_scores(runtime)
