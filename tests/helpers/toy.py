"""A project whose backend comes from a loopback index, so that no test needs the network.

Each release of ``toy-runtime`` is the onnxruntime installed here, plus a fault of the test's
choosing. Real uv solves and installs them, and real workers run them.
"""

import os
import sysconfig
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from registry.formats.onnx.building import build_model, node
from registry.hooks.loading import installed
from tests.helpers.cli import registry, registry_json
from tests.helpers.index import Index, forget_installer_settings, serving

PLUGIN = Path(__file__).with_name("toy_plugin")
_BORROWED = ("numpy", "numpy.libs", "onnxruntime", "onnx", "google", "ml_dtypes")
_RUNTIME = """\
import os, signal, sys, time
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np, onnxruntime
OPTIMIZERS = ("Fold", "Fuse", "Inline", "Prune", "Share")
state = {{}}
{on_import}

def load(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)

def run(session, inputs, operators, enabled, mode="plain"):
    outputs = dict(zip([x.name for x in session.get_outputs()], session.run(None, dict(inputs))))
    def skew(by=1):
        outputs.update({{name: np.asarray(x + by, x.dtype) for name, x in outputs.items()}})
    def crash():
        os.kill(os.getpid(), signal.SIGSEGV)
{fault}
    return outputs
"""


@dataclass
class ToyProject:
    folder: Path
    index: Index

    def release(self, version, fault="", on_import="", index=None, name="toy-runtime", **options):
        """``fault`` is code that runs after each model, and may call skew() or crash()."""
        body = textwrap.indent(textwrap.dedent(fault), "    ")
        source = _RUNTIME.format(fault=body, on_import=on_import)
        return (index or self.index).add(name, version, files={"toy_runtime.py": source}, **options)

    def helper(self, *versions, uploaded="2024-01-01", **options):
        """Publish a package that releases may require. By default it is newer than they are."""
        for version in versions:
            self.index.add("helper", version, uploaded=uploaded, **options)

    def release_that_needs(self, version, condition, **options):
        """Publish a release that imports only if ``condition`` holds of the helper's VERSION."""
        code = f"from helper import VERSION\nassert {condition}"
        return self.release(version, on_import=code, requires=["helper"], **options)

    def pin(self):
        """The requirements in constraints.txt."""
        lines = (self.folder / "constraints.txt").read_text().splitlines()
        return [line.partition("  #")[0] for line in lines if not line.startswith("#")]

    def manifest(self, text='[backends.toy]\nversions = ">=1"\n'):
        (self.folder / "registry.toml").write_text(textwrap.dedent(text))

    @property
    def lock(self):
        return self.folder / "registry.lock"

    def model(self, name="model.onnx", operators=("Neg",), shape=("batch", 3)):
        """A chain of one-input operators from x to y."""
        names = ["x", *(f"t{n}" for n in range(len(operators) - 1)), "y"]
        nodes = [node(each, names[n], names[n + 1]) for n, each in enumerate(operators)]
        signature = ("float32", list(shape))
        (self.folder / name).write_bytes(build_model(nodes, {"x": signature}, {"y": signature}))
        return name

    def arrays(self, name, **arrays):
        np.savez(self.folder / name, **arrays)
        return name

    def run(self, *arguments, **options):
        return registry(*arguments, cwd=self.folder, **options)

    def json(self, *arguments, **options):
        return registry_json(*arguments, cwd=self.folder, **options)


def verdicts(document, subject=None):
    """By version, for one subject or the only one."""
    return {
        x["version"]: x["verdict"] for x in document["results"] if subject in (None, x["subject"])
    }


@contextmanager
def toy_project(tmp_path, monkeypatch):
    borrowed = tmp_path / "borrowed"
    borrowed.mkdir()
    site = Path(sysconfig.get_path("platlib"))
    for path in (*(site / name for name in _BORROWED), *site.glob("typing_extensions.py")):
        if path.exists():
            (borrowed / path.name).symlink_to(path)
    forget_installer_settings(monkeypatch)
    (folder := tmp_path / "project").mkdir()
    with serving() as index:
        index.add("numpy", "2.0", files={"borrowed.pth": f"{borrowed}\n"}, uploaded="2019-01-01")
        variables = {
            "PYTHONPATH": PLUGIN,
            "PIP_CONFIG_FILE": os.devnull,
            "UV_CACHE_DIR": tmp_path / "uv",
            "UV_DEFAULT_INDEX": index.url,
            "UV_HTTP_RETRIES": 0,
            "UV_PYTHON_DOWNLOADS": "never",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.syspath_prepend(PLUGIN)
        monkeypatch.chdir(folder)
        installed.cache_clear()
        yield ToyProject(folder, index)
    installed.cache_clear()
