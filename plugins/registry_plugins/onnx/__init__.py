"""onnxruntime: the host half."""

from collections.abc import Mapping, Sequence
from typing import Any

from registry.errors import UnavailableError
from registry.hooks import BackendPlugin, Option, hookimpl

LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "layout": "ORT_ENABLE_LAYOUT",
    "all": "ORT_ENABLE_ALL",
}
_ENUMS = {"execution_mode": "ExecutionMode", "execution_order": "ExecutionOrder"}
# Add-ons, such as onnxruntime-extensions and onnxruntime-genai, have modules of their own.
_BUILDS = """
    azure cann coreml directml gpu gpu-extended lite macavx migraphx noopenmp openmp openvino
    powerpc64le qnn rocm silicon training training-cpu trt-rtx vitisai webgpu windowsml
"""
_NIGHTLY = ["ort-nightly", "ort-nightly-directml", "ort-nightly-gpu", "ort-nightly-qnn"]


@hookimpl
def registry_backends() -> list[BackendPlugin]:
    plugin = BackendPlugin(
        name="onnx",
        summary="ONNX Runtime",
        distribution="onnxruntime",
        adapter="registry_plugins.onnx.adapter:OnnxRuntime",
        options={
            "provider": Option(
                default="CPUExecutionProvider",
                help="The execution provider, or several with commas between",
            ),
            "optimization": Option(
                default="all", help="The graph optimisation level", choices=tuple(LEVELS)
            ),
            "disabled_optimizers": Option(
                default="", help="Optimisers to switch off, with commas between"
            ),
            "threads": Option(default=0, help="Threads per run; 0 lets onnxruntime choose"),
            "config": Option(default={}, help="The session's configuration entries"),
            "session": Option(default={}, help="Other attributes of SessionOptions"),
            "dimensions": Option(default={}, help="Sizes that override free dimensions"),
            "provider_options": Option(
                default={}, help="The providers' own options, each as ProviderName.key"
            ),
            "reload": Option(
                default="no",
                help="Save the optimised model in this format, and run the saved file",
                choices=("no", "onnx", "ort"),
                omit_default=True,
            ),
        },
        formats=(".onnx", ".ort"),
        environment={"ORT_DISABLE_TELEMETRY": "1"},
        variants=[f"onnxruntime-{build}" for build in _BUILDS.split()] + _NIGHTLY,
        bounds={"<=1.18.0": ["numpy<2"]},
        panel=("1.18.1", "1.21.1", "1.24.4", "1.32.0"),
        script=_script,
        recorders={"onnxruntime": "registry_plugins.onnx.recorder:watch"},
        workaround=_workaround,
    )
    return [plugin]


def optimizer_names(listed: str) -> list[str]:
    return sorted(set(listed.replace(",", " ").split()))


def providers_of(listed: str, options: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return each provider's own options, in the order listed."""
    providers: dict[str, dict[str, str]] = {name: {} for name in listed.replace(",", " ").split()}
    if not providers:
        raise UnavailableError("the option provider is empty")
    for name, value in options.items():
        provider, _, key = name.partition(".")
        if provider not in providers or not key:
            raise UnavailableError(
                f"provider_options.{name} is not of the form ProviderName.key for one of "
                f"{', '.join(providers)}"
            )
        providers[provider][key] = value
    return providers


def session_attributes(session: Mapping[str, str]) -> dict[str, int | str]:
    """Read the option ``session``. Each value is a number, a truth, or a name in onnxruntime."""
    values: dict[str, int | str] = {}
    for name, text in session.items():
        if name in _ENUMS and text.isidentifier():
            values[name] = f"{_ENUMS[name]}.{text}"
        elif name.isidentifier() and text.lower() in ("true", "false"):
            values[name] = text.lower() == "true"
        elif name.isidentifier() and text.isdecimal():
            values[name] = int(text)
        else:
            raise UnavailableError(f"session.{name} cannot be {text!r}")
    return values


def dimension_overrides(dimensions: Mapping[str, str]) -> list[tuple[str, str, int]]:
    """Read the option ``dimensions``, as methods of ``SessionOptions`` with their arguments."""
    calls = []
    for key, size in dimensions.items():
        if not size.isdecimal():
            raise UnavailableError(f"dimensions.{key} must be a whole number, not {size!r}")
        name = key.removeprefix("denotation:")
        kind = "name" if name == key else "denotation"
        calls.append((f"add_free_dimension_override_by_{kind}", name, int(size)))
    return calls


def _script(options: Mapping[str, Any], ending: str) -> str:
    providers = providers_of(options["provider"], options["provider_options"])
    arguments = "options, list(providers), list(providers.values())"
    if disabled := optimizer_names(options["disabled_optimizers"]):
        arguments += f", disabled_optimizers={disabled!r}"
    level = LEVELS[options["optimization"]]
    setup = [
        f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}",
        f"options.intra_op_num_threads = {options['threads']}",
    ]
    for key, value in options["config"].items():
        setup.append(f"options.add_session_config_entry({key!r}, {value!r})")
    for name, value in session_attributes(options["session"]).items():
        module = "onnxruntime." if isinstance(value, str) else ""
        setup.append(f"options.{name} = {module}{value}")
    for method, name, size in dimension_overrides(options["dimensions"]):
        setup.append(f"options.{method}({name!r}, {size})")
    setup.append(f"providers = {providers!r}")
    if options["reload"] != "no":
        setup += [
            f'options.optimized_model_filepath = saved = path + ".saved.{options["reload"]}"',
            f"onnxruntime.InferenceSession(path, {arguments})",
            'path, options.optimized_model_filepath = saved, ""',
        ]
    lines = "\n    ".join(setup)
    return f"""\
def run(path, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    {lines}
    session = onnxruntime.InferenceSession(path, {arguments})
    session.disable_fallback()
    for provider in providers:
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
