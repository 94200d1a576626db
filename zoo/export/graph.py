"""An exported graph with its reference outputs, and the check that ONNX Runtime reproduces them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from torch import Tensor

from zoo.core.errors import ZooError

TOLERANCE = 0.05
"""The largest accepted difference in a probability or confidence. A resized pixel may be rounded the other way."""


class ExportedGraph(NamedTuple):
    proto: onnx.ModelProto
    metadata: Mapping[str, Any]
    """The task's entries of the file's metadata, before JSON encoding."""
    test_input: Tensor
    """An input whose dynamic sizes differ from those of tracing."""
    expected_outputs: Mapping[str, Tensor]
    """The PyTorch model's outputs for `test_input`, by name."""


def verify_graph(serialised_graph: bytes, test_input: Tensor, expected_outputs: Mapping[str, Tensor]) -> None:
    """Raises `ZooError` unless ONNX Runtime computes `expected_outputs` from `test_input`."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    remedy = "Fit a recipe with other parts, or use `zoo predict`."
    try:
        session = onnxruntime.InferenceSession(serialised_graph, options, ["CPUExecutionProvider"])
        outputs = session.run(list(expected_outputs), {session.get_inputs()[0].name: test_input.numpy()})
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        raise ZooError(f"ONNX Runtime cannot run the exported model: {error}. {remedy}") from error
    for (name, expected), output in zip(expected_outputs.items(), outputs, strict=True):
        if output.shape != expected.shape or not np.allclose(output, expected.numpy(), 0, TOLERANCE):
            raise ZooError(
                f"The exported model's {name} differs from PyTorch's by more than {TOLERANCE} on a test input, so it "
                f"was not written. {remedy}"
            )
