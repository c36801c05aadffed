"""onnxruntime's own ``.ort`` files, which hold an ONNX graph as a FlatBuffer."""
