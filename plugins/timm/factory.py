"""Refusing the timm architectures whose features are not one map or one token grid."""

from functools import wraps
from typing import Any

from timm.models import is_model_in_modules

from zoo.core.errors import ZooError
from zoo.plugins.timm.backbone import TimmBackbone

UNSUPPORTED_FAMILIES = {
    "crossvit": "CrossViT returns two token sequences",
    "coat": "CoaT returns several scales, or a class token that it does not declare",
    "volo": "VOLO returns a class token that it does not declare",
}
"""The reason, by timm's module name."""


@wraps(TimmBackbone, updated=())  # The registry reads the options and their documentation from the class.
def create_backbone(channels: int, variant: str, **options: Any) -> TimmBackbone:
    for module_name, reason in UNSUPPORTED_FAMILIES.items():
        if is_model_in_modules(variant, [module_name]):
            raise ZooError(
                f"timm/{variant} cannot be a backbone, which needs one feature map: {reason}. "
                "Choose another architecture, such as a ViT, a Swin, a ConvNeXt or a ResNet."
            )
    return TimmBackbone(channels, variant, **options)
