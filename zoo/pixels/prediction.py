"""A scene and its predictions, computed lazily per tile."""

from zoo.core.errors import ZooError
from zoo.core.legend import Legend
from zoo.core.pixels.classmap import ClassMap
from zoo.core.pixels.interfaces import LabelledPixels
from zoo.core.pixels.predictions import PixelPredictions
from zoo.core.runtime.device import Runtime
from zoo.models.notes import log_notes
from zoo.pixels.evaluation import ScoredPixels
from zoo.pixels.features import SceneFeatures
from zoo.pixels.holdout import Holdout
from zoo.pixels.inference import classify_scene
from zoo.pixels.inference_scene import InferenceScene, correct_spectra
from zoo.pixels.module import PixelClassifier
from zoo.pixels.training_data import index_labels

UNEVEN_LABELS_NOTE = (
    "The points of `zoo sample` and `zoo suggest` are not spread evenly, so these plain counts are not the map's "
    "accuracy. For a sample, omit --target or add --out (zoo.evaluate_map), which weights the points by area."
)


class ScenePrediction:
    """`features` are those of `scene` if training already computed them."""

    def __init__(
        self,
        scene: InferenceScene,
        classifier: PixelClassifier,
        legend: Legend,
        holdout: Holdout,
        runtime: Runtime,
        features: SceneFeatures | None = None,
        batch_size: int | None = None,
        keep_probabilities: bool = False,
    ) -> None:
        self.input, self.classifier, self.legend, self.holdout = scene, classifier, legend, holdout
        if features is None:
            is_target = holdout.is_target(scene.fingerprint)
            spectra = scene.spectra if is_target else correct_spectra(scene.spectra, classifier.corrector)
            features = SceneFeatures(spectra, classifier.transform, classifier.refiner)
        self.features = features
        self.training_labels = train = holdout.find_target_pixels(scene.fingerprint, scene.labels)
        """The model's training pixels, if this scene is its target."""
        training_pixels = LabelledPixels.create_empty() if train is None else index_labels(train, legend)
        self.layer = classify_scene(classifier, self.features, training_pixels, runtime, batch_size, keep_probabilities)
        """The channels of `PixelPredictions`."""

    def compute_map(self, threshold: float = 0) -> ClassMap:
        return ClassMap(self.input.spectra.cube, self.legend, self.layer.compute_all("Mapping"), threshold)

    def check_labels(self, log_label_notes: bool) -> None:
        """Raises unless the scene has labels. `log_label_notes` reports those that were dropped on reading."""
        labels, name = self.input.labels, self.input.spectra.cube.name
        if labels is None:
            raise ZooError(f"Scoring needs labels for {name}. Give them with --labels (labels=...).")
        log_notes(labels.notes if log_label_notes else ())
        if labels.is_suggestions:
            log_notes([UNEVEN_LABELS_NOTE])
        has_names_and_ids = all(identity.has_name and not identity.is_generated for identity in labels.classes)
        if has_names_and_ids and not any(identity.has_name for identity in self.legend.classes):
            log_notes([f"The model's classes have no names, so the labels of {name} were matched by id."])

    def score_held_out(self) -> ScoredPixels | None:
        """Returns the predictions at the labels that may be scored, or None if there are none."""
        scene = self.input
        if scene.labels is None:
            return None
        test, notes = self.holdout.select_test_labels(scene.fingerprint, scene.labels, scene.spectra.cube)
        log_notes(notes)
        if not len(test):
            return None
        predictions = PixelPredictions.from_channels(self.layer.read_pixels(test.rows, test.cols))
        return ScoredPixels(test, predictions, self.legend)
