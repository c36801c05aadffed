"""An outside plugin for a backend whose releases the tests publish, each with its own faults."""

from registry.hooks import BackendPlugin, Case, Option, Suite, hookimpl

SCRIPT = """\
def run(path, inputs):
    import onnx, toy_runtime

    operators = [node.op_type for node in onnx.load(path).graph.node]
    return toy_runtime.run(toy_runtime.load(path), inputs, operators, toy_runtime.OPTIMIZERS)
"""


@hookimpl
def registry_backends():
    plugin = BackendPlugin(
        name="toy",
        distribution="Toy_Runtime",
        adapter="toy_backend.adapter:Toy",
        options={"mode": Option(default="plain", choices=("plain", "fancy"))},
        environment={"TOY_TELEMETRY": "off"},
        variants=["Toy_Runtime_GPU"],
        bounds={"<1.1": ["numpy<99"]},
        recorders={"toy_runtime": "toy_backend.recorder:watch"},
        script=lambda options, ending: SCRIPT,
        workaround=lambda names: f"toy_runtime.disable({list(names)})",
    )
    return [plugin]


@hookimpl
def registry_suites():
    return [Suite(name="signs", cases=cases, default=False)]


def cases():
    import numpy as np

    from registry.formats.onnx.building import build_model, node

    x = np.float32([-1, 2])
    for operator, y in {"Abs": [1, 2], "Neg": [1, -2], "Relu": [0, 2]}.items():
        model = build_model([node(operator, "x", "y")], {"x": ("f4", [2])}, {"y": ("f4", [2])})
        yield Case(
            name=operator.lower(),
            models={"model": model},
            arguments={"inputs": {"x": x}},
            expected={"y": np.float32(y)},
        )
