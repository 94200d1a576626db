"""Sentences that describe a run's split, for its card and report."""

from collections.abc import Iterator, Sequence

import numpy as np

from zoo.cards.config import SplitRecord
from zoo.core.class_identity import ClassIdentity, match_class
from zoo.core.legend import Legend
from zoo.core.pixels.splits import DISJOINT_BLOCK_SIZE, DISJOINT_GAP
from zoo.core.raster.labels import Labels
from zoo.core.recipe import PixelRecipe
from zoo.pixels.holdout import FOLD_COUNT


def describe_split(record: SplitRecord, train_count: int, test_count: int) -> str:
    if not train_count:
        scoring = f" {test_count:,} were held out, and nothing was chosen by them." if test_count else ""
        return f"No label of the target trained the model.{scoring}"
    sampling = f"drawn at random with seed {record.seed}, {train_count:,} in all, and"
    if record.shots:
        training = f"Up to {record.shots} labelled pixels a class were {sampling}"
    elif record.percent:
        training = f"{record.percent:g}% of each class's labelled pixels were {sampling}"
    elif record.folds:
        training = f"The labelled pixels of fold {record.seed % record.folds + 1} of {record.folds} were {sampling}"
    else:
        training = f"{'' if test_count else 'All '}{train_count:,} labelled pixels"
    constraints = [f"{role} pixels to a given mask" for role in record.masks]
    if record.disjoint:
        constraints.append(
            f"training and test pixels in different {DISJOINT_BLOCK_SIZE}-pixel blocks, "
            f"more than {DISJOINT_GAP} pixels apart"
        )
    scoring = (
        f"{test_count:,} others were held out, and nothing was chosen by them."
        if test_count
        else f"Any score is agreement with them in {FOLD_COUNT}-fold cross-validation, which keeps each polygon, patch "
        "or cluster of points in one fold. It is above the map's accuracy if the labels are clear examples, and below "
        "it if they were chosen for being hard, as suggested ones are."
    )
    summary = f"{training} trained the model. {scoring}"
    return f"{summary} The split kept {', and '.join(constraints)}." if constraints else summary


def describe_untrained_classes(labelled: Sequence[ClassIdentity], trained: Legend) -> Iterator[str]:
    if names := [identity.name for identity in labelled if not match_class(identity, trained.classes)]:
        yield f"The split left these classes no training pixel, so they are not mapped or scored: {', '.join(names)}."


def describe_unscored_classes(legend: Legend, scored: Labels, has_labels: bool) -> Iterator[str]:
    is_scored = np.isin(np.arange(len(legend)), legend.to_class_indices(scored.ids, scored.names, scored.generated_ids))
    if not has_labels:
        yield (
            "The target has no labels, so its accuracy is unknown. It can be far below the accuracy on a source. "
            "Measure it with `zoo sample` and `zoo evaluate`."
        )
    elif not len(scored):
        yield (
            "There is no accuracy, as no label can be withheld from training. That takes two or more separate polygons "
            "or patches of a class, and some that no source or pretrained checkpoint has trained on."
        )
    elif not is_scored.all():
        names = ", ".join(np.array(legend.names)[~is_scored])
        yield f"These classes are not scored, as none of their labels was held out: {names}."


def describe_absent_source(recipe: PixelRecipe, has_source: bool) -> Iterator[str]:
    if _reads_source(recipe) and not has_source:
        yield "No source scene was given, so the model learned from this one alone, with no alignment."


def describe_shared_sources(label_counts: Sequence[int]) -> Iterator[str]:
    if label_counts:
        scenes = "a source scene" if len(label_counts) == 1 else f"{len(label_counts)} source scenes"
        yield f"{sum(label_counts):,} labelled pixels of {scenes} trained the target's classifier, and are not scored."


def describe_unshared_source(name: str) -> str:
    return (
        f"{name} has the target's class names or ids, but other bands or units, or other spectra for those ids. "
        "It trained only the layers below the head."
    )


def describe_unused_source(recipe: PixelRecipe, has_source: bool) -> Iterator[str]:
    if has_source and not _reads_source(recipe):
        yield "The recipe has no term that reads a source, so nothing was learned from one."


def _reads_source(recipe: PixelRecipe) -> bool:
    return any(term.on in ("source", "both") for term in recipe.objective.values())
