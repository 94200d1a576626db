"""Registers the timm models as backbones."""

from zoo.registry import Part, hookimpl


@hookimpl
def zoo_parts() -> list[Part]:
    return [Part("backbone", "timm/*", f"{__name__}.factory:create_backbone", "Any timm model, such as timm/resnet18")]
