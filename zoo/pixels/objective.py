"""The objective of a pixel recipe for given target and source classes."""

from collections.abc import Sequence

from zoo.core.errors import ZooError
from zoo.core.legend import Legend
from zoo.core.recipe import PixelRecipe
from zoo.core.training.objective import Objective
from zoo.registry.assembly import ModelBuilder


def build_objective(
    recipe: PixelRecipe, feature_count: int, legend: Legend, source_legends: Sequence[Legend]
) -> Objective:
    """Returns the recipe's terms that these domains can feed. Without sources, source terms are omitted.

    The legend of a source that shares the target's head is `legend` itself.
    """
    streams = ["target", "source", "unlabelled"] if source_legends else ["target", "unlabelled"]
    class_counts = {"target": len(legend), "source": max(map(len, source_legends), default=0)}
    objective = ModelBuilder(recipe).build_objective(feature_count, class_counts, streams)
    shares_classes = all(
        source is legend or (legend.has_names and source.names == legend.names) for source in source_legends
    )
    for term, part in zip(objective.terms.values(), objective.parts, strict=True):
        if getattr(part, "class_conditional", False) and not shares_classes:
            raise ZooError(
                f"The alignment {term.part.name!r} compares the domains class by class, and the source does not "
                "have the target's named classes. Choose one that ignores classes, such as dann, mmd or coral."
            )
    return objective
