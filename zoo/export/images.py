"""The ONNX graph of an image model: decoded images of any size → label, confidence and probabilities."""

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from zoo.core.images.chip import RGB_BANDS, ChipFormat
from zoo.export.graph import ExportedGraph
from zoo.export.resize import resize_tensor
from zoo.export.tracing import list_network_parts, trace_module
from zoo.images.model import ImageModel
from zoo.images.preprocessing import BandScaling

EXAMPLE_SHAPE, TEST_SHAPE = (2, 41, 43), (3, 23, 19)
"""The batch size, height and width for tracing, and for verification."""


class _ImagePipeline(nn.Module):
    """`chip_format` describes the bands and scale of the input, or is None for 8-bit RGB."""

    def __init__(self, model: ImageModel, chip_format: ChipFormat | None) -> None:
        super().__init__()
        self.model, self.scaling = model, BandScaling(chip_format) if chip_format else None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, bands) → confidence (B,) and probabilities (B, classes)."""
        size, interpolation = self.model.encoder.preprocessing.size, self.model.encoder.preprocessing.interpolation
        channels = rgb = images.permute(0, 3, 1, 2)
        if self.scaling:
            channels = self.scaling(channels)
            rgb = (channels[:, :3] * 255).round()
        squares = resize_tensor(rgb, size, interpolation) / 255
        if channels.shape[1] > 3:
            unrounded_squares = resize_tensor(channels, size, interpolation, is_8_bit=False).clamp(0, 1)
            squares = torch.cat([squares, unrounded_squares], 1)
        probabilities, confidence = self.model.classify_tensor(squares)
        return confidence, probabilities


def create_image_graph(model: ImageModel) -> ExportedGraph:
    """The graph reads the bands and units of the model's target, or of its first source if it had no target."""
    formats = model.config.chips.formats if model.config.chips else ()
    chip_format = formats[0] if formats and not formats[0].is_plain_rgb else None
    pipeline, output_names = _ImagePipeline(model, chip_format), ("confidence", "probabilities")
    example, test_input = (_generate_images(shape, chip_format) for shape in (EXAMPLE_SHAPE, TEST_SHAPE))
    proto = trace_module(pipeline, example, (0, 1, 2), ("images", *output_names), _list_parts(model))
    _add_label_output(proto.graph, model.config.legend.names)
    bands = chip_format.bands if chip_format else RGB_BANDS
    metadata = {"band_names": bands.names, "wavelengths": bands.wavelengths}
    return ExportedGraph(proto, metadata, test_input, dict(zip(output_names, pipeline(test_input), strict=True)))


def _generate_images(shape: tuple[int, ...], chip_format: ChipFormat | None) -> Tensor:
    """Returns random images (*shape, bands) in the input's type and range."""
    generator = torch.Generator().manual_seed(0)
    if chip_format is None:
        return torch.randint(256, (*shape, 3), generator=generator, dtype=torch.uint8)
    values = torch.empty(*shape, len(chip_format.bands))
    return values.uniform_(min(chip_format.black), max(chip_format.white), generator=generator)


def _list_parts(model: ImageModel) -> dict[str, nn.Module]:
    recipe, encoder = model.classifier.recipe, model.encoder
    parts: dict[str, nn.Module] = {f"backbone {recipe.backbone.name!r}": encoder.backbone} if encoder.backbone else {}
    if recipe.features and encoder.descriptor:
        parts[f"features part {recipe.features.name!r}"] = encoder.descriptor
    return parts | list_network_parts(model.classifier.network, recipe)


def _add_label_output(graph: onnx.GraphProto, class_names: tuple[str, ...]) -> None:
    """Adds the name of the most probable class as the first output, and names the dynamic axes."""
    graph.initializer.append(numpy_helper.from_array(np.array(class_names, object), "class_names"))
    graph.node.append(helper.make_node("ArgMax", ["probabilities"], ["class_index"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Gather", ["class_names", "class_index"], ["label"]))
    graph.output.insert(0, helper.make_tensor_value_info("label", TensorProto.STRING, ["batch"]))
    for value in graph.output:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    for axis, name in zip(graph.input[0].type.tensor_type.shape.dim, ("batch", "height", "width"), strict=False):
        axis.dim_param = name
