"""The reference backend: the host half.

The operators are written from their specifications. ONNX's own evaluator is used only for rare
standard operators, because it lacks many others and is slow or wrong on some common ones.

Precision:

- A float16 or bfloat16 node is computed in float32, and its outputs are rounded.
- Sums and means are taken in float64, and integer products are exact.
- Resize finds its positions in float32, as backends do. A linear Resize of 8-bit integers rounds to
  the nearest value. ONNX does not say how to round it, so a release may be off by one.

On two points the reference agrees with onnxruntime and torch, and not with ONNX's evaluator:

- Cubic GridSample with ``border`` padding gives each neighbour outside the image the value of the
  nearest pixel. The evaluator's result jumps at the edge.
- AveragePool with ``ceil_mode`` does not count cells past the padding.
"""

from registry.hooks import BackendPlugin, hookimpl


@hookimpl
def registry_backends() -> list[BackendPlugin]:
    plugin = BackendPlugin(
        name="reference",
        summary="ONNX's operators in numpy",
        distribution="onnx",
        adapter="registry_plugins.reference.adapter:Reference",
        oracle=True,
    )
    return [plugin]
