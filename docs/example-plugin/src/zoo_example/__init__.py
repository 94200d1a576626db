"""The entry point. It names the parts without importing them, so that `zoo list` stays quick."""

import zoo


@zoo.hookimpl
def zoo_parts() -> list[zoo.Part]:
    return [
        zoo.Part("backbone", "separable", "zoo_example.backbone:Separable", "Depthwise-separable residual layers"),
        zoo.Part("alignment", "moments", "zoo_example.alignment:Moments", "Matches means and central moments"),
        zoo.Part("sampler", "tempered", "zoo_example.sampler:Tempered", "Draws rare classes more often"),
        zoo.Part("method", "separable-net", "zoo_example.method:SEPARABLE_NET", "Pixels: the three example parts"),
    ]
