"""Creating a pixel model from a plan and the user's data."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from zoo.core.class_identity import format_classes, match_class
from zoo.core.errors import ZooError
from zoo.core.legend import Legend
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.models.arguments import ClassRenames
from zoo.models.warm_start import load_all_weights
from zoo.pixels.compatibility import check_parts_compatible
from zoo.pixels.data import PixelDomain
from zoo.pixels.holdout import Holdout
from zoo.pixels.inference_scene import add_class_map
from zoo.pixels.initialisation import PixelPlan, initialise_classifier, matches_pretrained
from zoo.pixels.loading import load_domain
from zoo.pixels.model import PixelModel
from zoo.pixels.model_bands import has_model_bands
from zoo.pixels.module import build_classifier
from zoo.pixels.run import PixelTask
from zoo.pixels.shared_sources import has_common_classes, was_shared


def create_pixel_model(
    plan: PixelPlan, runtime: Runtime, target: Any, labels: Any, sources: Sequence[Any], class_map: ClassRenames | None
) -> PixelModel:
    """The model is already fitted if it is the pretrained checkpoint unchanged."""
    target, checkpoint = add_class_map(target, class_map), plan.pretrained
    stored_bands = checkpoint.config.bands if checkpoint else None
    task = PixelTask(
        plan,
        None if target is None else load_domain(target, labels, stored_bands),
        [load_domain(source) for source in sources],
        Holdout.read(checkpoint.config, checkpoint.directory) if checkpoint else Holdout(),
    )
    domain = task.target
    if domain and not task.sources:
        _check_source_classes_labelled(domain)
    legend = _create_initial_legend(task)
    with seed_rng(0), plan.limit_allocation():
        if domain and legend and not _can_map_unchanged(plan, domain, legend):
            config, is_fitted = plan.create_config(legend, bands=domain.statistics.spectra.bands), False
            classifier = initialise_classifier(plan, domain.statistics, legend)
        else:
            config, is_fitted = plan.get_pretrained_config(), True
            assert config.bands is not None
            classifier = build_classifier(plan.recipe, len(config.bands.kept_indices), len(config.legend))
            load_all_weights(plan, nn.ModuleDict({"classifier": classifier}))
    if legend:
        with seed_rng(0):
            check_parts_compatible(plan.recipe, classifier, legend, _list_source_legends(task, legend))
    model = PixelModel(config, runtime, task, classifier)
    model.fitted = is_fitted
    return model


def _check_source_classes_labelled(target: PixelDomain) -> None:
    """Raises if a run among the labels has a class that would be missing from a fit without its sources."""
    labels = target.labels
    if labels is not None and (missing := [item for item in labels.source_classes if item.id not in labels.ids]):
        raise ZooError(
            f"The run in --labels learned these classes from a source, and {target.cube.name} has no label of them: "
            f"{format_classes(missing)}. Give its --source and --source-labels (source=...) again, or label them."
        )


def _create_initial_legend(task: PixelTask) -> Legend | None:
    """Returns the target's classes or, if it has too few, those of a source. `fit` adds those of shared sources."""
    target = task.target
    if target is None or (target.labels is None and task.plan.pretrained and not task.sources):
        return None
    has_classes = target.labels is not None and len(target.labels.classes) > 1
    if has_classes or not task.sources:
        return target.create_legend()
    return max(task.sources, key=lambda source: len(source.require_labels().classes)).create_legend()


def _list_source_legends(task: PixelTask, legend: Legend) -> list[Legend]:
    """A source that `fit` may let share the head has the target's `legend`."""
    return [
        legend if _may_share_head(task.target, legend, source) else source.create_legend() for source in task.sources
    ]


def _may_share_head(target: PixelDomain | None, legend: Legend, source: PixelDomain) -> bool:
    if not target or target.labels is None or was_shared(target, source):
        return True
    are_bands_described = all(cube.wavelengths or cube.band_names for cube in (target.cube, source.cube))
    may_match_bands = are_bands_described or target.cube.shape[2] == source.cube.shape[2]
    return may_match_bands and has_common_classes(legend.classes, source)


def _can_map_unchanged(plan: PixelPlan, domain: PixelDomain, legend: Legend) -> bool:
    """Whether the pretrained checkpoint applies without a fit, in which case it reads `domain` by its own rules."""
    if matches_pretrained(plan, domain.statistics, legend):
        return True
    stored = plan.pretrained.config if plan.pretrained and plan.keeps_architecture else None
    if not (stored and stored.bands and stored.bands.is_format_1):
        return False
    format_1_domain, stored_classes = domain.reload_as_format_1(), stored.legend.classes
    # Format 1 numbers names in sorted order even if the labels have ids, so the order of the classes may differ.
    matches = {match_class(identity, stored_classes) for identity in format_1_domain.create_legend().classes}
    return matches == set(stored_classes) and has_model_bands(stored.bands, format_1_domain.statistics.spectra)
