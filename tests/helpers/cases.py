"""Run a conformance case in the test's own process, the way a worker would."""

from registry import load_model
from registry.worker import wire
from registry.worker.requests import Requests


def run_here(case, backend, folder, plugin="onnx"):
    """Returns what ``compare`` does, or raises the ``VerdictError``."""
    models = {}
    for name, content in case.models.items():
        path = folder / f"{name}.onnx"
        path.write_bytes(content)
        models[name] = load_model(path, plugin)
    arguments = wire.dumps(case.arguments)
    named = wire.loads(wire.dumps(models))
    expected = wire.dumps({"values": case.expected, "rtol": case.rtol, "atol": case.atol})
    return Requests(backend).call(case.driver, named, arguments, expected, ())
