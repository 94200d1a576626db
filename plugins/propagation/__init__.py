"""Parts that use the similarity of a target's images: to refine its predictions, and to estimate their confidence."""

from zoo.registry import Part, hookimpl

_PARTS = (
    (
        "refiner",
        "label-propagation",
        "refiner:LabelPropagation",
        "Images: propagates class probabilities between similar target images",
    ),
    (
        "refiner",
        "matched-propagation",
        "matched_refiner:MatchedPropagation",
        "Images: label propagation, guided by the source's nearest target images and by training labels",
    ),
    (
        "calibrator",
        "open-set",
        "calibrator:OpenSetCalibrator",
        "Images: a calibrated confidence that is low for an image of no source class",
    ),
)


@hookimpl
def zoo_parts() -> list[Part]:
    return [Part(kind, name, f"{__name__}.{target}", summary) for kind, name, target, summary in _PARTS]
