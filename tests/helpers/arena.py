"""A toy project whose true verdicts are known, and whose workers start in a tenth of a second."""

import base64
import hashlib
import io
import os
import random
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from registry.results import history
from registry.results.store import Store
from registry.support.observer import Observer
from registry.support.scratch import delete

JSON = ("--format", "json")
SUBJECTS = ("signs/abs", "signs/neg", "signs/relu", "model.onnx")
WRONG = {("1.1", "signs/neg"), ("1.1", "model.onnx")}
MANIFEST = """\
[backends.toy]
versions = ">=1"

[[models]]
path = "model.onnx"
inputs = "in.npz"
expected = "out.npz"
"""
_RUNTIME = """\
import numpy as np
OPTIMIZERS = ()
{on_import}
def load(path):
    assert open(path, "rb").read()
def run(session, inputs, operators, enabled, mode):
    x = inputs["x"]
    return {{"y": {{"Abs": abs(x), "Add": x + x, "Neg": {neg}, "Relu": x.clip(0)}}[operators[0]]}}
"""


class Strict(Observer):
    def warn(self, message):
        raise AssertionError(message)


class Arena:
    """Release 1.0 is right, and 1.1 gets Neg wrong."""

    def __init__(self, toy, home, temporary, launcher, seed):
        self.toy, self.home, self.temporary, self.launcher = toy, home, temporary, launcher
        self.run = launcher.run
        self.random = random.Random(seed)
        self.uv_cache = Path(os.environ["UV_CACHE_DIR"])
        self.constraints = toy.folder / "constraints.txt"
        self.release("1.0"), self.release("1.1", neg="+x")
        x = np.float32([[1, -2, 3]])
        toy.model(), toy.arrays("in.npz", x=x), toy.arrays("out.npz", y=-x)
        toy.manifest(MANIFEST)

    def release(self, version, neg="-x", on_import="", salt=b""):
        """A ``salt`` makes the wheels list wrong hashes."""
        files = {"toy_runtime.py": _RUNTIME.format(neg=neg, on_import=on_import)}
        self.toy.index.add("toy-runtime", version, files=files)
        for name, upload in self.toy.index.files.items():
            content = _with_hashes(upload.content, salt)
            sha256 = hashlib.sha256(content).hexdigest()
            self.toy.index.files[name] = replace(upload, content=content, sha256=sha256)

    def succeed(self, *arguments, **options):
        run = self.run(*arguments, **options)
        assert run.code == 0, run.stderr + run.stdout
        return run

    def check(self, *flags):
        """A whole check, which must tell the truth."""
        run = self.run("check", *flags, *JSON)
        assert verdicts(run) == truth(), run.stderr + run.stdout
        assert (run.code, run.json["findings"]) == (1, []), run.stdout
        assert run.json["safe"] == {"toy": "toy-runtime==1.0"}
        return run

    def forget(self, *paths):
        for path in paths:
            delete(self.home / path)

    def stored(self):
        """Count the outcomes, and the cells with a recorded result. All must be sound and true."""
        store = Store(Strict())
        query = "SELECT key FROM outcomes"
        rows = store.transaction(lambda database: database.execute(query).fetchall())
        keys = [key for (key,) in rows or ()]
        assert len(store.read(keys)) == len(keys)
        recorded = history.recorded(store, self.toy.folder)
        assert {((x.version, x.subject), x.verdict) for x in recorded} <= truth().items()
        return len(keys), len({(x.version, x.subject) for x in recorded})

    def leftovers(self, *more):
        folders = (self.home, self.toy.folder, *more)
        hidden = [x for folder in folders for x in folder.rglob("*tmp*") if x.name[0] == "."]
        return [*hidden, *(x for x in self.temporary.iterdir() if not _is_foreign(x))]


def _is_foreign(path):
    """uv's locks, and the four bytes with which Python tries out the temporary folder."""
    is_probe = len(path.name) == 8 and path.is_file() and path.read_bytes() in (b"", b"blat")
    return is_probe or path.suffix == ".lock"


def truth(versions=("1.0", "1.1"), subjects=SUBJECTS):
    cells = [(version, subject) for version in versions for subject in subjects]
    return {cell: "mismatch" if cell in WRONG else "pass" for cell in cells}


def verdicts(run):
    return {(x["version"], x["subject"]): x["verdict"] for x in run.json["results"]}


def reused(run):
    return {x["stored"] for x in run.json["results"]}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def _with_hashes(wheel, salt):
    """Real wheels list the hash of each file."""
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        *files, (record, _) = ((name, archive.read(name)) for name in archive.namelist())
    lines = [f"{record},,\n"]
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files:
            encoded = (
                base64.urlsafe_b64encode(hashlib.sha256(data + salt).digest()).decode().rstrip("=")
            )
            lines.append(f"{name},sha256={encoded},{len(data)}\n")
            archive.writestr(zipfile.ZipInfo(name), data)
        archive.writestr(zipfile.ZipInfo(record), "".join(lines))
    return content.getvalue()
