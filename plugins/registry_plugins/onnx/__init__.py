"""onnxruntime: the host half."""

from collections.abc import Mapping, Sequence

from registry.hooks import BackendPlugin, Option, hookimpl

LEVELS = {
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
            "provider": Option(default="CPUExecutionProvider", help="The execution provider"),
            "optimization": Option(
                default="all", help="The graph optimisation level", choices=tuple(LEVELS)
            ),
            "disabled_optimizers": Option(
                default="", help="Optimisers to switch off, with commas between"
            ),
            "threads": Option(default=1, help="Threads per run; 0 lets onnxruntime choose"),
        },
        environment={"ORT_DISABLE_TELEMETRY": "1"},
        bounds={"<=1.18.0": ["numpy<2"]},
        script=_script,
        workaround=_workaround,
    )
    return [plugin]


def optimizer_names(listed: str) -> list[str]:
    return sorted(set(listed.replace(",", " ").split()))


def _script(options: Mapping[str, object], ending: str) -> str:
    level, provider = LEVELS[str(options["optimization"])], options["provider"]
    disabled = optimizer_names(str(options["disabled_optimizers"]))
    switches = f", disabled_optimizers={disabled!r}" if disabled else ""
    return f"""\
def run(path, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}
    options.intra_op_num_threads = {options["threads"]}
    provider = {provider!r}
    session = onnxruntime.InferenceSession(path, options, [provider]{switches})
    session.disable_fallback()
    if provider not in session.get_providers():
        raise RuntimeError(f"{{provider}} is not available here")
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs)))
"""


def _workaround(disabled: Sequence[str]) -> str:
    if not disabled:
        return (
            "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL"
        )
    return f"onnxruntime.InferenceSession(path, disabled_optimizers={list(disabled)!r})"
