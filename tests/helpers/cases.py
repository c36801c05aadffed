"""Run a conformance case in the test's own process, the way a worker would."""

from registry import load_model
from registry.runtime import wire
from registry.runtime.cases import run_case


def run_here(case, backend, folder, plugin="onnx"):
    """Returns what ``compare`` does, or raises the ``VerdictError``."""
    models = {}
    for name, content in case.models.items():
        path = folder / f"{name}.onnx"
        path.write_bytes(content)
        models[name] = load_model(path, plugin)
    script = {
        key: getattr(case, key) for key in ("driver", "arguments", "expected", "rtol", "atol")
    }
    return run_case(backend, wire.loads(wire.dumps(models)), wire.dumps(script))
