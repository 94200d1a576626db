"""The contents of the API reference, as import paths by section."""

from typing import Any

import zoo
from zoo.api.validation_sample import ValidationSample
from zoo.core.estimation import Estimate
from zoo.core.images.interfaces import Calibrator, Descriptor, DomainSample, ImageRefiner
from zoo.core.images.predictions import Predictions
from zoo.core.interfaces import Head
from zoo.core.metrics import Metrics
from zoo.core.pixels.classmap import ClassMap
from zoo.core.pixels.corrector import Corrector
from zoo.core.pixels.interfaces import (
    ClassifierOutput,
    ClassifierSample,
    FeatureClassifier,
    FittedHead,
    LabelledPixels,
    Locator,
    Refiner,
    TilePart,
    Transform,
    TuningSample,
)
from zoo.core.pixels.suggestions import Suggestions
from zoo.core.raster.correction import BandCorrection
from zoo.models.base import SplitOptions
from zoo.models.image_suggestions import ImageSuggestions
from zoo.pixels.validation.accuracy import ClassAccuracy, MapAccuracy

MODEL_NAMES = ("create", "load", "export_model", "Model", "Scene", "Folder", "ZooError")
ACCURACY_NAMES = ("draw_sample", "evaluate_map")
REGISTRY_NAMES = ("build", "list_parts", "register", "Part", "Method", "Weights")
INTERFACE_NAMES = (
    *("Backbone", "Block", "Loss", "Alignment", "Sampler", "Strategy"),
    *("Features", "Outputs", "Draw", "Candidates"),
)
UNDOCUMENTED_NAMES = ("hookimpl",)


def list_api_sections() -> dict[str, list[str]]:
    """Returns the import paths under each heading. Names of `zoo` that no constant lists go under "Execution"."""
    listed_names = {*MODEL_NAMES, *ACCURACY_NAMES, *REGISTRY_NAMES, *INTERFACE_NAMES, *UNDOCUMENTED_NAMES}
    pixel_interfaces = TilePart, Transform, Refiner, FittedHead, Locator, LabelledPixels, TuningSample
    classifier_interfaces = FeatureClassifier, ClassifierSample, ClassifierOutput, Corrector, BandCorrection
    return {
        "Models and data": _format_paths(*MODEL_NAMES, SplitOptions),
        "Accuracy and areas": _format_paths(*ACCURACY_NAMES, ValidationSample, MapAccuracy, ClassAccuracy, Estimate),
        "Results": _format_paths(Metrics, ClassMap, Suggestions, Predictions, ImageSuggestions),
        "Execution": _format_paths(*sorted(set(zoo.__all__) - listed_names - {"estimators"})),
        "Estimators": _format_paths("estimators.DomainAdaptationClassifier"),
        "Registry": _format_paths(*REGISTRY_NAMES, "testing.check_part"),
        "Plugin interfaces": _format_paths(*INTERFACE_NAMES, Head),
        "Plugin interfaces for pixels": _format_paths(*pixel_interfaces, *classifier_interfaces),
        "Plugin interfaces for images": _format_paths(Descriptor, ImageRefiner, Calibrator, DomainSample),
    }


def _format_paths(*entries: str | type[Any]) -> list[str]:
    """Returns the import path of each entry, which is a class or a name relative to `zoo`."""
    return [f"zoo.{entry}" if isinstance(entry, str) else f"{entry.__module__}.{entry.__name__}" for entry in entries]
