"""OpenVINO: the host half."""

from collections.abc import Mapping
from pathlib import Path

from registry.hooks import BackendPlugin, ExpectedFailure, Option, hookimpl


@hookimpl
def registry_backends() -> list[BackendPlugin]:
    plugin = BackendPlugin(
        name="openvino",
        summary="OpenVINO",
        distribution="openvino",
        adapter="registry_plugins.openvino.adapter:OpenVino",
        options={
            "device": Option(default="CPU", help="Where to run, such as CPU, GPU or NPU"),
            "precision": Option(
                default="f32",
                help="The float type to compute in; auto lets OpenVINO choose",
                choices=("f32", "f16", "bf16", "auto"),
            ),
            "threads": Option(default=1, help="CPU threads per run; 0 lets OpenVINO choose"),
        },
        environment={"CI": "true", "OPENVINO_TELEMETRY_OPTOUT": "1"},
        prepare=_origins,
        script=_script,
    )
    return [plugin]


@hookimpl
def registry_expected_failures() -> list[ExpectedFailure]:
    return [
        ExpectedFailure(
            backend="openvino",
            case="tensors/int64-precision",
            reason="The CPU plugin computes int64 in 32 bits",
            options={"device": "CPU"},
        ),
        ExpectedFailure(
            backend="openvino",
            case="sampling/normal*",
            reason="RandomNormal and RandomNormalLike are not normally distributed",
        ),
        ExpectedFailure(
            backend="openvino>=2024.3",
            case="sampling/multinomial-across-calls",
            reason="Multinomial repeats its draws for a whole second",
            options={"device": "CPU"},
        ),
    ]


def settings(device: str, precision: str, threads: int) -> dict[str, str]:
    """The options as OpenVINO's properties."""
    properties = {} if precision == "auto" else {"INFERENCE_PRECISION_HINT": precision}
    if threads and device == "CPU":
        properties["INFERENCE_NUM_THREADS"] = str(threads)
    return properties


def _origins(path: Path) -> dict[str, str]:
    """The input that each name could stand for.

    OpenVINO drops a node that only passes on its first input, and may give that input the name of
    the node's output. It also drops unused inputs, so their order cannot tell them apart.
    """
    from registry.models.reading import read_proto

    graph = read_proto(path).graph
    origins = {value.name: value.name for value in graph.input}
    for node in graph.node:
        if node.input and node.output and node.input[0] in origins:
            origins[node.output[0]] = origins[node.input[0]]
    return origins


def _script(options: Mapping[str, str | int], ending: str) -> str:
    device = str(options["device"]).upper()
    properties = settings(device, str(options["precision"]), int(options["threads"]))
    return f"""\
def run(path, inputs):
    import openvino

    if not hasattr(openvino, "Core"):
        import openvino.runtime as openvino

    core = openvino.Core()
    model = core.read_model(path)
    names = [node.get_friendly_name().rpartition("/sink_port")[0] for node in model.get_results()]
    # OpenVINO drops unused inputs, and may rename one that a node only passes on.
    known = [port.get_names() & set(inputs) for port in model.inputs]
    others = [name for name in inputs if name not in set().union(*known)]
    if 0 < known.count(set()) != len(others):
        raise ValueError(f"cannot tell which of {{others}} OpenVINO renamed and which it dropped")
    feed = [inputs[found.pop() if found else others.pop(0)] for found in known]
    compiled = core.compile_model(model, {device!r}, {properties!r})
    request = compiled.create_infer_request()
    request.infer({{i: x.astype(str) if x.dtype == object else x for i, x in enumerate(feed)}})
    outputs = {{}}
    for index, name in enumerate(names):
        tensor = request.get_output_tensor(index)
        is_text = tensor.element_type.get_type_name() == "string"
        outputs[name] = tensor.str_data.astype(object) if is_text else tensor.data.copy()
    return outputs
"""
