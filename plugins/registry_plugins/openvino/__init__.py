"""OpenVINO: the host half."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from registry.hooks import BackendPlugin, ExpectedFailure, Option, hookimpl

# For a script, by format: the names of the output that a Result ``node`` gives.
_OUTPUT_NAMES = {
    ".onnx": '[node.get_friendly_name().rpartition("/sink_port")[0]]',
    ".xml": "[node.get_friendly_name(), *node.input_value(0).get_names()]",
}
_RESHAPING = """
    shapes, reshaped = {!r}, {{}}
    for index, port in enumerate(model.inputs):
        for name in shapes.keys() & {{fed[index], *port.get_names()}}:
            reshaped[index] = openvino.PartialShape(shapes[name])
    model.reshape(reshaped)"""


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
                default="auto",
                help="The float type to compute in; auto lets OpenVINO choose",
                choices=("f32", "f16", "bf16", "auto"),
            ),
            "threads": Option(default=0, help="CPU threads per run; 0 lets OpenVINO choose"),
            "properties": Option(default={}, help="The properties to compile the model with"),
            "shapes": Option(default={}, help="The shapes to give inputs, as Model.reshape does"),
        },
        formats=(".onnx", ".xml"),
        environment={"CI": "true", "OPENVINO_TELEMETRY_OPTOUT": "1"},
        # With numpy 2 these import and run, but misread a scalar input.
        bounds={"<2024.1": ["numpy<2"]},
        variants=["openvino-arm", "openvino-nightly"],
        prepare=_origins,
        panel=("2026.5.1",),
        script=_script,
        recorders={"openvino": "registry_plugins.openvino.recorder:watch"},
    )
    return [plugin]


@hookimpl
def registry_expected_failures() -> list[ExpectedFailure]:
    return [
        ExpectedFailure(
            backend="openvino",
            case="tensors/int64-precision",
            reason="The CPU plugin computes int64 in 32 bits",
            confirmed="2026.5.1",
            options={"device": "CPU"},
        ),
        ExpectedFailure(
            backend="openvino",
            case="sampling/normal*",
            reason="RandomNormal and RandomNormalLike are not normally distributed",
            confirmed="2026.5.1",
        ),
        ExpectedFailure(
            backend="openvino>=2024.3",
            case="sampling/multinomial-across-calls",
            reason="Multinomial repeats its draws for a whole second",
            confirmed="2026.5.1",
            options={"device": "CPU"},
        ),
    ]


def settings(device: str, precision: str, threads: int, given: Mapping[str, str]) -> dict[str, str]:
    """Return all the options as OpenVINO's properties. Precision and threads override the rest."""
    properties = dict(given)
    if precision != "auto":
        properties["INFERENCE_PRECISION_HINT"] = precision
    if threads and device == "CPU":
        properties["INFERENCE_NUM_THREADS"] = str(threads)
    return properties


def _origins(path: Path) -> dict[str, str]:
    """The input that each name could stand for.

    OpenVINO drops a node that only passes on its first input, and may give that input the name of
    the node's output. It also drops unused inputs, so their order cannot tell them apart.
    """
    from registry.formats.onnx import read_proto

    graph = read_proto(path).graph
    origins = {value.name: value.name for value in graph.input}
    for node in graph.node:
        if node.input and node.output and node.input[0] in origins:
            origins[node.output[0]] = origins[node.input[0]]
    return origins


def _script(options: Mapping[str, Any], ending: str) -> str:
    device = str(options["device"]).upper()
    properties = settings(device, options["precision"], options["threads"], options["properties"])
    reshaping = _RESHAPING.format(options["shapes"]) if options["shapes"] else ""
    return f"""\
def run(path, inputs):
    import openvino

    if not hasattr(openvino, "Core"):
        import openvino.runtime as openvino

    core = openvino.Core()
    model = core.read_model(path)
    names = [{_OUTPUT_NAMES[ending]} for node in model.get_results()]
    # OpenVINO drops unused inputs, and may rename one that a node only passes on.
    known = [port.get_names() & set(inputs) for port in model.inputs]
    others = [name for name in inputs if name not in set().union(*known)]
    if 0 < known.count(set()) != len(others):
        raise ValueError(f"cannot tell which of {{others}} OpenVINO renamed and which it dropped")
    fed = [found.pop() if found else others.pop(0) for found in known]
    feed = [inputs[name] for name in fed]{reshaping}
    compiled = core.compile_model(model, {device!r}, {properties!r})
    request = compiled.create_infer_request()
    request.infer({{i: x.astype(str) if x.dtype == object else x for i, x in enumerate(feed)}})
    outputs = {{}}
    for index, aliases in enumerate(names):
        tensor = request.get_output_tensor(index)
        is_text = tensor.element_type.get_type_name() == "string"
        value = tensor.str_data.astype(object) if is_text else tensor.data.copy()
        outputs.update(dict.fromkeys(aliases, value))
    return outputs
"""
