"""The ONNX graph of a pixel model: a scene of any size → class id, confidence and probabilities of each pixel."""

from typing import Protocol, runtime_checkable

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from zoo.core.legend import Legend
from zoo.core.pixels.interfaces import Locator
from zoo.core.raster.bands import BandConfig
from zoo.export.graph import ExportedGraph
from zoo.export.tracing import list_network_parts, make_export_error, trace_module
from zoo.pixels.model import PixelModel
from zoo.pixels.module import PixelClassifier

STRIP_NAMES = "strip", "strip_class_id", "strip_confidence", "strip_probabilities"

SCENE_GRAPH = """
classify_scene (float[rows, columns, {band_count}] scene) => (
    int64[rows, columns] class_id, float[rows, columns] confidence, float[rows, columns, {class_count}] probabilities
) <
    int64[6] scene_pads = {{{before}, {before}, 0, {after}, {after}, 0}}, float scene_nodata = {{nan}},
    int64[1] scene_zero = {{0}}, int64[1] scene_one = {{1}},
    int64[1] scene_stride = {{{stride}}}, int64[1] scene_window = {{{window}}}, bool scene_true = {{1}}
> {{
    scene_padded = Pad(scene, scene_pads, scene_nodata)
    scene_rows = Shape<end = 1>(scene)
    scene_last_row = Sub(scene_rows, scene_one)
    scene_last_strip = Div(scene_last_row, scene_stride)
    scene_strip_counts = Add(scene_last_strip, scene_one)
    scene_strip_count = Squeeze(scene_strip_counts)
    scene_class_id, scene_confidence, scene_probabilities = Loop(scene_strip_count, scene_true) <
        body = classify_strip (int64 strip_index, bool strip_condition) => (bool strip_continues) {{
            strip_continues = Identity(strip_condition)
            strip_top = Mul(strip_index, scene_stride)
            strip_bottom = Add(strip_top, scene_window)
            strip = Slice(scene_padded, strip_top, strip_bottom)
        }}
    >
    {crops}
}}
"""
"""Pads the scene with no-data and loops over its strips, so that memory for windows does not grow with the rows."""

CROP_NODES = """
    scene_{name}_row_shape = Shape<start = 2>(scene_{name})
    scene_{name}_any_count = Neg(scene_one)
    scene_{name}_shape = Concat<axis = 0>(scene_{name}_any_count, scene_{name}_row_shape)
    scene_{name}_rows = Reshape(scene_{name}, scene_{name}_shape)
    {name} = Slice(scene_{name}_rows, scene_zero, scene_rows)
"""
"""Concatenates one output of all strips, and crops it to the scene's rows."""


@runtime_checkable
class TensorTransform(Protocol):
    """A `Transform` that can be exported."""

    def transform_tensor(self, spectra: Tensor) -> Tensor:
        """Returns the network's input (..., width) for `spectra` (..., bands). Each pixel must be independent."""
        ...


class _StripPipeline(nn.Module):
    """Classifies one row of windows, with the same padding and alignment as `zoo.pixels.inference.classify_tile`."""

    def __init__(self, classifier: PixelClassifier, bands: BandConfig, legend: Legend) -> None:
        super().__init__()
        self.classifier, self.bands, self.legend = classifier, bands, legend
        self.window = classifier.recipe.window
        self.stride, self.padding = (self.window, 0) if classifier.recipe.dense else (1, self.window // 2)

    def forward(self, strip: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`strip` (window, columns + window − 1, bands) → the graph's three outputs, each (stride, columns, ...)."""
        transform, column_count = self.classifier.transform, strip.shape[1] - self.window + 1
        assert isinstance(transform, TensorTransform)
        spectra = strip[..., torch.tensor(self.bands.kept_indices)]
        is_nodata = spectra.isnan().any(2)
        features = transform.transform_tensor(spectra).masked_fill(is_nodata[..., None], 0)
        window_columns = torch.arange(0, column_count, self.stride)[:, None] + torch.arange(self.window)
        windows, columns = features[:, window_columns].permute(1, 3, 0, 2), torch.arange(column_count)
        if self.classifier.recipe.dense:
            logits = self.classifier.network.forward_dense(windows).transpose(0, 1).flatten(1, 2)[:, columns]
        else:
            logits = self.classifier(windows)[None]
        is_nodata = is_nodata[self.padding : self.padding + self.stride, columns + self.padding]
        probabilities = logits.softmax(2)
        class_ids = torch.tensor(self.legend.ids)[probabilities.argmax(2)]
        return (
            class_ids.masked_fill(is_nodata, self.legend.nodata_id),
            probabilities.amax(2).masked_fill(is_nodata, torch.nan),
            probabilities.masked_fill(is_nodata[..., None], torch.nan),
        )


def create_pixel_graph(model: PixelModel) -> ExportedGraph:
    classifier, bands, legend = model.classifier, model.config.bands, model.config.legend
    assert bands is not None
    _check_parts(classifier)
    pipeline, generator = _StripPipeline(classifier, bands, legend), torch.Generator().manual_seed(0)
    window, stride, before = pipeline.window, pipeline.stride, pipeline.padding
    after = window - 1 - before
    example, test_input = (
        2 * bands.level * torch.rand(*shape, bands.count, generator=generator)
        for shape in ((window, 7 * window + 4), (stride, 2 * window + 1))
    )
    proto = trace_module(pipeline, example, [1], STRIP_NAMES, list_network_parts(classifier.network, classifier.recipe))
    sizes = {"window": window, "stride": stride, "before": before, "after": after}
    _wrap_in_scene_loop(proto, band_count=bands.count, class_count=len(legend), **sizes)
    *_, probabilities = pipeline(pad(test_input, (0, 0, before, after, before, after), value=torch.nan)[:window])
    metadata = {"nodata_id": legend.nodata_id, "band_names": bands.names, "wavelengths": bands.wavelengths}
    return ExportedGraph(proto, metadata, test_input, {"probabilities": probabilities})


def _check_parts(classifier: PixelClassifier) -> None:
    """Raises a `ZooError` that names all the parts that do not work on one strip of tensors."""
    recipe = classifier.recipe
    candidates = (
        ("corrector", recipe.corrector),
        ("features part", None if isinstance(classifier.transform, TensorTransform) else recipe.features),
        ("head", recipe.head if isinstance(classifier.network.head, Locator) else None),
        ("feature_classifier", recipe.feature_classifier),
        ("refiner", recipe.refiner),
    )
    if descriptions := [f"{field} {config.name!r}" for field, config in candidates if config]:
        raise make_export_error(" and the ".join(descriptions), "only the network and per-pixel features can be")


def _wrap_in_scene_loop(proto: onnx.ModelProto, **sizes: int) -> None:
    """Makes the graph of `proto`, which classifies a strip, the body of the loop in `SCENE_GRAPH`."""
    crops = "".join(CROP_NODES.format(name=name.removeprefix("strip_")) for name in STRIP_NAMES[1:])
    scene_graph = onnx.parser.parse_graph(SCENE_GRAPH.format(crops=crops, **sizes))
    (body,) = (node.attribute[0].g for node in scene_graph.node if node.op_type == "Loop")
    body.node.extend(proto.graph.node)
    body.output.extend(proto.graph.output)
    body.initializer.extend(proto.graph.initializer)
    proto.graph.CopyFrom(scene_graph)
