"""The Lie-group method for cross-domain image classification (Xu, Shu and Zhu 2023), and its parts."""

from zoo.registry import Part, hookimpl

_PARTS = (
    ("method", "liegroup", "method:LIEGROUP", "Lie-group features and dynamic alignment (Xu et al. 2023)"),
    (
        "features",
        "lie-pixels",
        "descriptor:LogCovarianceDescriptor",
        "Log covariance of 11 colour and texture features",
    ),
    ("backbone", "liegroup", "backbone:LieGroupBackbone", "Four parallel dilated convolutions with SELU"),
    ("block", "multi-dilation", "blocks:MultiDilation", "Residual branches at three dilation rates"),
    ("block", "dynamic-fusion", "blocks:DynamicFusion", "A static convolution plus a per-image mixture of four others"),
    ("block", "attention-3d", "blocks:Attention3d", "Attention along the channel, height and width axes"),
    ("norm", "switchable-whitening", "whitening:SwitchableWhitening", "A learned mixture of BN, BW, IN, IW and LN"),
    ("alignment", "lgmmd", "discrepancy:LGMMD", "Kernel distance between the domains' intrinsic means"),
    ("alignment", "lgcmmd", "discrepancy:LGCMMD", "Per-class LGMMD with soft target labels"),
    ("alignment", "lgmmd-features", "discrepancy:FeatureLGMMD", "LGMMD of the head's input"),
    ("alignment", "lgcmmd-features", "discrepancy:FeatureLGCMMD", "LGCMMD of the head's input"),
)


@hookimpl
def zoo_parts() -> list[Part]:
    return [Part(kind, name, f"{__name__}.{target}", summary=summary) for kind, name, target, summary in _PARTS]
