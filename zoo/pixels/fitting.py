"""The workflow of `fit` for a scene: split the labels, train, and record the run."""

from collections.abc import Mapping
from typing import Any

from zoo.cards.config import RunRecord
from zoo.core.runtime.device import Runtime
from zoo.models.arguments import check_integer
from zoo.pixels import protocol
from zoo.pixels.cross_validation import CrossValidation
from zoo.pixels.initialisation import prepare_training_data
from zoo.pixels.run import PixelRun, PixelTask
from zoo.pixels.shift import SceneShift
from zoo.pixels.splitting import split_task
from zoo.pixels.training import train_classifier


def fit_scene(task: PixelTask, split_options: Mapping[str, Any], seed: int, runtime: Runtime) -> PixelRun:
    """`split_options` holds `shots` and the `SplitOptions`."""
    plan, seed = task.plan, check_integer("seed", seed, 0)
    split = split_task(task, split_options, seed)
    target, holdout, shared_sources = split.target, split.holdout, split.shared_sources
    assert task.target is not None and holdout.target_record is not None
    data = prepare_training_data(plan, target, shared_sources, split.separate_sources, seed, runtime)
    result = train_classifier(plan, data, seed, runtime)

    folds = holdout.assign_validation_folds(split.labels, target.labels)
    cross_validation = CrossValidation(plan, data, seed, folds, result.classifier)
    sentences = (
        protocol.describe_split(holdout.target_record, len(target.labels), len(split.test)),
        *protocol.describe_shared_sources([len(source.scene.labels) for source in data.shared_sources]),
        *protocol.describe_absent_source(plan.recipe, bool(task.sources)),
    )
    run_record = RunRecord(
        seed=seed,
        protocol=" ".join(sentences),
        data=(task.target.create_record("target"), *(source.create_record("source") for source in task.sources)),
        lessons=holdout.records,
        started_from=plan.pretrained_digest,
    )
    scored = split.test if len(split.test) else target.labels[cross_validation.select_scored()]
    notes = (
        *(note for note in target.statistics.notes if note not in task.notes),
        *(note for source in shared_sources for note in source.notes),
        *protocol.describe_untrained_classes(split.labels.classes, target.legend),
        *protocol.describe_unscored_classes(target.legend, scored, bool(len(split.labels))),
        *protocol.describe_unused_source(plan.recipe, bool(data.sources)),
        *split.notes,
    )
    config = plan.create_config(target.legend, bands=target.statistics.spectra.bands, run=run_record)
    shift = SceneShift(plan, data, seed) if shared_sources else None
    return PixelRun(
        result, data.target_features, config, holdout, cross_validation, bool(len(split.test)), notes, shift
    )
