"""Reading, building and rewriting ONNX files."""
