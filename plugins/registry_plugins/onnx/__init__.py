"""onnxruntime: the host half."""

from collections.abc import Mapping, Sequence

from registry.hooks import BackendPlugin, Option, hookimpl

_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


@hookimpl
def registry_backends() -> list[BackendPlugin]:
    plugin = BackendPlugin(
        name="onnx",
        summary="ONNX Runtime",
        distribution="onnxruntime",
        adapter="registry_plugins.onnx.adapter:OnnxRuntime",
        options={
            "provider": Option("CPUExecutionProvider", "The execution provider"),
            "optimization": Option("all", "The graph optimisation level", tuple(_LEVELS)),
            "threads": Option(1, "Threads per run; 0 lets onnxruntime choose"),
        },
        environment={"ORT_DISABLE_TELEMETRY": "1"},
        bounds={"<=1.18.0": "numpy<2"},
        script=_script,
        workaround=_workaround,
    )
    return [plugin]


def _script(options: Mapping[str, object]) -> str:
    level = _LEVELS[str(options["optimization"])]
    return f"""\
def run(path, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}
    options.intra_op_num_threads = {options["threads"]}
    providers = [{options["provider"]!r}]
    session = onnxruntime.InferenceSession(path, options, providers)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs)))
"""


def _workaround(disabled: Sequence[str]) -> str:
    if not disabled:
        return (
            "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL"
        )
    return f"onnxruntime.InferenceSession(path, disabled_optimizers={list(disabled)!r})"
