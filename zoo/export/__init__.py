"""Exporting a model as one ONNX file."""
