"""Edge-preserving spatial features and refinement."""

from zoo.registry import Part, hookimpl


@hookimpl
def zoo_parts() -> list[Part]:
    return [
        Part(
            "corrector",
            "radiometric",
            "zoo.plugins.spatial.radiometry:RadiometricCorrector",
            "A gain and an offset per band for another date or haze, tolerant of other class shares",
        ),
        Part(
            "features",
            "context",
            "zoo.plugins.spatial.context:ContextFeatures",
            "Spectral components of each pixel, with and without edge-preserving smoothing",
        ),
        Part(
            "features",
            "multiscale",
            "zoo.plugins.spatial.multiscale:MultiscaleFeatures",
            "Context features, texture at five scales, and the features of a pretrained backbone",
        ),
        Part(
            "classifier",
            "kernel",
            "zoo.plugins.spatial.kernel_classifier:KernelClassifier",
            "Calibrated kernel ridge regression, with low confidence far from every training pixel",
        ),
        Part(
            "refiner",
            "gated-walker",
            "zoo.plugins.spatial.random_walker:GatedRandomWalker",
            "The random walker, disabled where it predicts the training labels poorly",
        ),
        Part(
            "refiner",
            "random-walker",
            "zoo.plugins.spatial.random_walker:RandomWalker",
            "Propagates training labels and class probabilities within homogeneous regions",
        ),
    ]
