"""Dividing the labels of a target and its sources into training and test pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.core.class_identity import match_class
from zoo.core.errors import ZooError
from zoo.core.io.labels.join import join_class_ids
from zoo.core.legend import Legend
from zoo.core.pixels.georeference import Georeference
from zoo.core.pixels.splits import SplitConfig, SplitMasks
from zoo.core.raster.labels import Labels
from zoo.models.arguments import check_integer
from zoo.pixels import protocol
from zoo.pixels.common_bands import select_common_bands
from zoo.pixels.data import PixelDomain
from zoo.pixels.holdout import Holdout
from zoo.pixels.inputs import read_mask
from zoo.pixels.run import PixelTask
from zoo.pixels.scene_identity import update_fingerprints
from zoo.pixels.shared_sources import (
    SharedSource,
    has_common_classes,
    share_labelled_source,
    share_source,
    was_shared,
)
from zoo.pixels.training_data import TrainingScene


@dataclass(frozen=True, eq=False)
class TaskSplit:
    target: TrainingScene
    """Its legend includes the classes of `shared_sources`."""
    shared_sources: Sequence[SharedSource]
    """All their labels train, and have the ids of the target's legend."""
    separate_sources: Sequence[TrainingScene]
    """The sources that get their own features and head."""
    labels: Labels
    """All the target's labels. There may be none."""
    test: Labels
    holdout: Holdout
    notes: Sequence[str]


def split_task(task: PixelTask, split_options: Mapping[str, Any], seed: int) -> TaskSplit:
    """`split_options` holds `shots` and the `SplitOptions`."""
    target, recipe = task.target, task.plan.recipe
    if target is None or (target.labels is None and not task.sources):
        raise ZooError(
            "Fitting needs a labelled scene. Give the target's --labels (labels=...), or a labelled --source "
            "(source=...). `zoo predict` (model.predict) maps a scene with a pretrained model as it is."
        )
    labels = Labels.create_empty() if target.labels is None else target.labels
    config, masks = _parse_split_options(target, split_options)
    if config.shots == 0 and not task.sources:
        raise ZooError("With --shots 0 (shots=0) no label of the target trains, so it needs a labelled source.")
    if not len(labels) and (config.shots or config.percent or config.folds or config.disjoint or masks.roles):
        raise ZooError(
            f"{target.cube.name} has no labels to split. Give them with --labels (labels=...), or remove the split's "
            "options, which do not apply to a source. With --config, `--shots 0` replaces the run's training size."
        )

    is_source_only = config.shots == 0 or not len(labels)
    required = {i: source for i, source in enumerate(task.sources) if is_source_only or was_shared(target, source)}
    target = select_common_bands(target, list(required.values()))
    shared_by_index: dict[int, SharedSource] = {}
    notes = []
    for index, source in enumerate(task.sources):
        if index in required:
            shared_by_index[index] = share_source(recipe, target, source)
        elif recipe.shared_head and source.statistics.fingerprint != target.statistics.fingerprint:
            train = config.split(labels, seed, masks).train
            if not has_common_classes(train.classes, source):
                continue
            if shared_source := share_labelled_source(recipe, target, train, source):
                shared_by_index[index] = shared_source
            else:
                notes.append(protocol.describe_unshared_source(source.cube.name))
    if is_source_only:
        _, shared = _join_classes(Labels.create_empty(), target, list(shared_by_index.values()))
    else:
        labels, shared = _join_classes(labels, target, list(shared_by_index.values()))

    holdout, pretrained_holdout = _create_holdouts(task, target)
    shared_labels = [source.domain.require_labels() for source in shared]
    source_classes = list(dict.fromkeys(identity for pixels in shared_labels for identity in pixels.classes))
    known_ids = [identity.id for identity in labels.classes if match_class(identity, source_classes)]
    train, holdout.target_record = holdout.draw_split(target.statistics, labels, config, seed, masks, known_ids)
    separate_sources = []
    for index, source in enumerate(task.sources):
        source_config = SplitConfig(shots=None if index in shared_by_index else recipe.source_shots)
        source_train, record = holdout.draw_split(source.statistics, source.require_labels(), source_config, seed)
        holdout.other_records += (record,)
        if index not in shared_by_index:
            separate_sources.append(TrainingScene(source.statistics, source_train, source.create_legend()))
    holdout.other_records += pretrained_holdout.records
    test, _ = holdout.select_test_labels(target.statistics.fingerprint, labels, target.cube)
    if not len(test) and (config.disjoint or masks.roles):
        raise ZooError("This split leaves no label to score. Label more of the scene, or choose another split.")
    scene = TrainingScene(target.statistics, train, _create_joint_legend([train, *shared_labels]))
    return TaskSplit(scene, shared, separate_sources, labels, test, holdout, notes)


def _create_joint_legend(label_sets: Sequence[Labels]) -> Legend:
    """`label_sets` must share their ids, as after `join_class_ids`."""
    ids, last = np.concatenate([labels.ids for labels in label_sets]), label_sets[-1]
    return Legend.from_labels(ids, last.names, "the pixels that this split trains on", last.generated_ids, last.colours)


def _join_classes(
    labels: Labels, target: PixelDomain, sources: Sequence[SharedSource]
) -> tuple[Labels, Sequence[SharedSource]]:
    """Returns the target's `labels` and the `sources` with common class ids.

    The target keeps its ids if the user or an earlier run assigned them.
    """
    if not sources:
        return labels, sources
    files = [(source.domain.cube.name, source.domain.require_labels()) for source in sources]
    if labels.source_classes or any(not identity.is_generated for identity in labels.classes):
        labels, *joined = join_class_ids([(target.cube.name, labels), *files])
    else:
        *joined, labels = join_class_ids([*files, (target.cube.name, labels)])
    return labels, [
        replace(source, domain=replace(source.domain, labels=pixels))
        for source, pixels in zip(sources, joined, strict=True)
    ]


def _create_holdouts(task: PixelTask, target: PixelDomain) -> tuple[Holdout, Holdout]:
    """Returns a holdout without records, and that of the pretrained checkpoint with current fingerprints."""
    pretrained, checkpoint = task.pretrained_holdout, task.plan.pretrained
    if checkpoint and (bands := checkpoint.config.bands):
        for domain in (target, *task.sources):
            pretrained = update_fingerprints(pretrained, bands, domain.scene, domain.statistics)
    holdout = Holdout(
        positions=dict(pretrained.positions),
        location=target.location,
        georeference=Georeference.from_cube(target.cube),
        source_locations=[source.source_location for source in task.sources],
    )
    return holdout, pretrained


def _parse_split_options(target: PixelDomain, split_options: Mapping[str, Any]) -> tuple[SplitConfig, SplitMasks]:
    """A benchmark's default shots apply unless another option sets the size of the training set."""
    options = dict(split_options)
    train_mask, test_mask = (
        read_mask(target.scene, options.pop(name, None), target.cube) for name in ("train_mask", "test_mask")
    )
    if options.get("shots") is not None:
        options["shots"] = check_integer("shots", options["shots"], 0)
    elif train_mask is None and options.get("percent") is None and options.get("folds") is None:
        options["shots"] = target.default_shots
    return SplitConfig.parse(options, "The split"), SplitMasks(train_mask, test_mask)
