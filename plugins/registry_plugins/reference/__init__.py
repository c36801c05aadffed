"""ONNX's reference evaluator: the host half."""

from registry.hooks import BackendPlugin, hookimpl


@hookimpl
def registry_backends() -> list[BackendPlugin]:
    plugin = BackendPlugin(
        name="reference",
        summary="ONNX's reference evaluator",
        distribution="onnx",
        adapter="registry_plugins.reference.adapter:Reference",
        oracle=True,
    )
    return [plugin]
