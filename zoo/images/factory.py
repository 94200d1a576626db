"""Creating an image model from a plan and the user's data."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from torch import nn

from zoo.core.errors import ZooError
from zoo.core.images.chip import ChipConfig
from zoo.core.legend import Legend
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.images.chip_conversion import convert_domain
from zoo.images.chip_fitting import fit_chip_config
from zoo.images.class_names import check_renames
from zoo.images.compatibility import check_parts_compatible
from zoo.images.data import check_labels_argument, merge_sources, open_domain
from zoo.images.dataset import ImageDomain
from zoo.images.fitting import ImageTask
from zoo.images.holdout import GroundTruth, Holdout, read_ground_truth
from zoo.images.initialisation import ClassifierInitialiser, ImagePlan, load_backbone_weights
from zoo.images.inputs import ImageInputs
from zoo.images.model import ImageModel
from zoo.images.module import REFERENCED_BACKBONE, ImageClassifier, build_calibrator, build_classifier, build_encoder
from zoo.images.multispectral import add_extra_bands
from zoo.images.train_labels import open_train_labels
from zoo.models.arguments import ClassRenames
from zoo.models.warm_start import has_published_backbone, load_all_weights, load_matching_weights
from zoo.registry.assembly import ModelBuilder


def create_image_model(
    plan: ImagePlan,
    runtime: Runtime,
    target: Any,
    labels: Any,
    sources: Sequence[Any],
    renames: ClassRenames,
    train_labels: Any = None,
) -> ImageModel:
    """The model is already fitted if it is the pretrained checkpoint unchanged."""
    check_labels_argument(target, labels)
    if any(term.on == "target" for term in plan.recipe.objective.values()):
        raise ZooError('Target images have no labels to train on. Put each loss on the "source".')
    holdout = Holdout.read(plan.pretrained)
    target_domain = None if target is None else open_domain(target, labels)
    source_domains = [open_domain(source, is_source=True) for source in sources]
    plan, source_domains, target_domain = _convert_domains(plan, source_domains, target_domain)
    pretrained_names = plan.pretrained.config.legend.names if plan.pretrained else ()
    labelled_target = open_train_labels(train_labels, target_domain, source_domains, renames)
    labelled_domains = [*source_domains, labelled_target] if labelled_target else source_domains
    merged_source = merge_sources(labelled_domains, renames, pretrained_names) if sources else None
    legend = merged_source.legend if merged_source else plan.get_pretrained_config().legend
    domains = [domain for domain in (target_domain, *labelled_domains) if domain]
    check_renames(renames, (name for domain in domains for name in domain.class_names or ()))
    truth = read_ground_truth(target_domain, legend, renames) if target_domain else GroundTruth(None, [])

    with seed_rng(0):
        initialiser, classifier = _build_modules(plan, legend)
        if merged_source:
            check_parts_compatible(initialiser.encoder, classifier, len(legend))
    if initialiser.matches_pretrained:
        config = plan.get_pretrained_config().model_copy(update={"chips": plan.chips})
    else:
        config = plan.create_config(legend, backbone_revision=initialiser.backbone_revision)
    inputs = ImageInputs.from_arguments(target, labels, sources, train_labels, renames)
    task = ImageTask(
        initialiser, target_domain, truth, source_domains, merged_source, renames, holdout, labelled_target, inputs
    )
    return ImageModel(config, runtime, task, classifier)


def _convert_domains(
    plan: ImagePlan, sources: list[ImageDomain], target: ImageDomain | None
) -> tuple[ImagePlan, list[ImageDomain], ImageDomain | None]:
    """Returns `plan` with its bands and scale, and the domains converted to them. Without a source, none is fitted."""
    chips = plan.pretrained.config.chips if plan.pretrained else None
    if not sources:
        return replace(plan, chips=chips), [], target and convert_domain(target, chips)
    pretrained_chips = (chips or ChipConfig()) if plan.pretrained else None
    chips, domains = fit_chip_config(sources, [target] if target else [], pretrained_chips)
    return replace(plan, chips=chips), domains[: len(sources)], target and domains[-1]


def _build_modules(plan: ImagePlan, legend: Legend) -> tuple[ClassifierInitialiser, ImageClassifier]:
    """Builds the encoder and a classifier on the CPU, and loads the published and pretrained weights that apply."""
    builder = ModelBuilder(plan.recipe)
    is_referenced = plan.pretrained and plan.pretrained.config.backbone_revision and has_published_backbone(plan.recipe)
    # The checkpoint need not hold a published backbone's weights, so its size does not bound theirs.
    with nullcontext() if is_referenced else plan.limit_allocation():
        backbone = builder.build_backbone(3)
    revision = load_backbone_weights(plan, backbone)
    with plan.limit_allocation():
        encoder = add_extra_bands(build_encoder(builder, plan.recipe, backbone), plan.chips)
        classifier = build_classifier(builder, plan.recipe, backbone, encoder, len(legend))
    initialiser = ClassifierInitialiser(plan, legend, encoder, revision)
    if initialiser.matches_pretrained:
        classifier.calibrator = build_calibrator(plan.get_pretrained_config().recipe, classifier, len(legend))
        modules = nn.ModuleDict({"encoder": encoder, "classifier": classifier})
        load_all_weights(plan, modules, REFERENCED_BACKBONE if revision else ())
    else:
        load_matching_weights(plan, encoder, "encoder.", skip=("backbone.",))
        initialiser.load_pretrained_layers(classifier)
    return initialiser, classifier
