"""The workflow of `fit` for images: encode the domains, train, and record the run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from zoo.cards.config import DataRecord, ModelConfig, RunRecord
from zoo.core.errors import ZooError
from zoo.core.runtime.device import Runtime
from zoo.images.data import LabelledImages
from zoo.images.dataset import ImageDomain
from zoo.images.extraction import encode_for_training
from zoo.images.holdout import GroundTruth, Holdout
from zoo.images.initialisation import ClassifierInitialiser
from zoo.images.inputs import ImageInputs
from zoo.images.training import FitResult, TrainingData, train_classifier
from zoo.models.arguments import ClassRenames, check_integer


@dataclass(frozen=True, eq=False)
class ImageTask:
    """The recipe and the data that a model was created with."""

    initialiser: ClassifierInitialiser
    target: ImageDomain | None
    target_truth: GroundTruth
    sources: Sequence[ImageDomain]
    merged_source: LabelledImages | None
    renames: ClassRenames
    pretrained_holdout: Holdout
    """What the pretrained checkpoint was trained on."""
    labelled_target: ImageDomain | None
    """The target images that have a training label. They are the last images of `merged_source`."""
    inputs: ImageInputs

    @property
    def notes(self) -> list[str]:
        domain_notes = (
            note for domain in (self.target, *self.sources, self.labelled_target) if domain for note in domain.notes
        )
        return [*domain_notes, *(self.merged_source.notes if self.merged_source else ()), *self.target_truth.notes]

    @property
    def adapts(self) -> bool:
        """Whether training reads the target."""
        recipe = self.initialiser.plan.recipe
        return bool(self.target and (recipe.refiner or any(term.on == "both" for term in recipe.objective.values())))


@dataclass(frozen=True, eq=False)
class ImageRun:
    """The outcome of one `fit`."""

    result: FitResult
    data: TrainingData
    """Both encoded domains, even if training did not read the target."""
    seed: int
    config: ModelConfig
    holdout: Holdout
    notes: list[str]


def fit_images(task: ImageTask, seed: int, runtime: Runtime, previous: ImageRun | None = None) -> ImageRun:
    """The encoded images of a `previous` run of the same `task` are reused."""
    if (source := task.merged_source) is None:
        raise ZooError("Fitting needs labelled images: zoo.create(method, source=..., target=..., pretrained=...).")
    initialiser, plan, seed = task.initialiser, task.initialiser.plan, check_integer("seed", seed, 0)
    data = previous.data if previous else _encode_domains(task, source, runtime)
    result = train_classifier(initialiser, data if task.adapts else replace(data, target=None), seed, runtime)

    records = [_create_record("target", task.target)] if task.target else []
    records += [_create_record("source", domain) for domain in task.sources]
    protocol = _describe_protocol(data, task.adapts)
    run_record = RunRecord(seed=seed, protocol=protocol, data=tuple(records), started_from=plan.pretrained_digest)
    config = plan.create_config(source.legend, backbone_revision=initialiser.backbone_revision, run=run_record)
    holdout = task.pretrained_holdout.add_run(run_record, data.source.digests)
    if task.target and data.target:
        notes = holdout.exclude_trained(task.target.name, task.target_truth.class_indices, data.target.digests).notes
    else:
        notes = ["No target was given, so nothing was adapted."]
    return ImageRun(result, data, seed, config, holdout, notes)


def train_baseline(task: ImageTask, run: ImageRun, runtime: Runtime) -> FitResult | None:
    """Repeats `run` without the target, if it adapted and its recipe sets `baseline`."""
    if not (task.adapts and task.initialiser.plan.recipe.baseline):
        return None
    return train_classifier(task.initialiser, replace(run.data, target=None), run.seed, runtime)


def _encode_domains(task: ImageTask, source: LabelledImages, runtime: Runtime) -> TrainingData:
    encoder = task.initialiser.encoder
    return TrainingData(
        encode_for_training(encoder, source.images, runtime, "Reading the source"),
        source.labels,
        encode_for_training(encoder, task.target.images, runtime, "Reading the target") if task.target else None,
        len(task.labelled_target.images) if task.labelled_target else 0,
    )


def _create_record(role: Literal["target", "source"], domain: ImageDomain) -> DataRecord:
    folder = domain.folder
    return DataRecord(role=role, name=folder.name, credit=folder.credit) if folder else DataRecord(role=role)


def _describe_protocol(data: TrainingData, adapts: bool) -> str:
    protocol = f"{len(data.source) - data.train_label_count:,} labelled source images trained the model."
    if not data.target:
        return protocol
    if data.train_label_count:
        usage = "adapted to the others" if adapts else "used none of the others"
        return (
            f"{protocol} It also trained on the given labels of {data.train_label_count:,} of the "
            f"{len(data.target):,} target images, which are not scored, and {usage}."
        )
    usage = "It adapted to" if adapts else "It used none of the"
    return (
        f"{protocol} {usage} {len(data.target):,} target images. No target label was used in training or in any choice."
    )
