"""For each limit, an input that is past it.

A builder gets a size just past its limit, writes the input into the current folder, and returns
the command line that reads it.
"""

import gzip
import io
import json
import os
import tarfile
import zipfile
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from tests.helpers import demos, policies
from tests.helpers.unity import Project, package_json, write


class Trial(NamedTuple):
    build: object
    constant: str
    refusal: str

    def command(self):
        return self.build(resolve_name(f"registry.{self.constant}") + 1)


TRIALS = {}
CHECK = "check-model m.onnx --backend reference"
RESOLVE = "resolve --offline"


def trial(constant, refusal):
    return lambda build: TRIALS.setdefault(build.__name__, Trial(build, constant, refusal))


def save(name, text):
    return write(Path(name), text)


def hole(name, size):
    """Make a file that takes no room on disk. Past the limit, nothing should be read."""
    os.truncate(save(name, ""), size)


# Text


@trial("support.files:TEXT_LIMIT", "limit of 16 MiB")
def text_size(size):
    hole("registry.toml", size)
    return RESOLVE


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels")
def toml_depth(size):
    save("registry.toml", f"[backends.onnx.options]\na = {'[' * (size - 4)}{']' * (size - 4)}")
    return RESOLVE


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels")
def toml_key_parts(size):
    save("registry.toml", "a." * 30 * size + "a = 1")
    return RESOLVE


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels")
def json_depth(size):
    Project(Path())
    save("Packages/manifest.json", f'{{"a": {"[" * (size - 1)}{"]" * (size - 1)}}}')
    return RESOLVE


@trial("results.documents:RESULTS_LIMIT", "limit of 256 MiB")
def results_size(size):
    hole("r.json", size)
    return "report r.json"


@trial("packages.http:PAGE_LIMIT", "limit of 64 MiB")
def page_size(size):
    hole("simple/onnxruntime/index.html", size)
    save("registry.toml", f'[indexes]\ndefault = "{Path("simple").absolute().as_uri()}"')
    return "export onnx>=9"


# Tarballs


def _tarball(members):
    """Write a package.json, and then the bytes of other members."""
    Project(Path()).ask({"com.a": "file:a.tgz"})
    content = json.dumps(package_json("com.a")).encode().ljust(512)
    data = _header("package/package.json", len(content)) + content + members + bytes(1024)
    Path("Packages/a.tgz").write_bytes(gzip.compress(data))


def _header(name, size=0):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf()


@trial("packages.unity.tarballs:UNPACKED_LIMIT", "limit of 2048 MiB")
def tarball_unpacked(size):
    _tarball(_header("package/a", size))
    os.truncate("Packages/a.tgz", 2**30)
    return RESOLVE


@trial("packages.unity.tarballs:RATIO_LIMIT", "limit of 200 MiB")
def tarball_ratio(ratio):
    _tarball(_header("package/a", ratio * 2**20))
    os.truncate("Packages/a.tgz", 2**20)
    return RESOLVE


@trial("packages.unity.tarballs:MEMBER_LIMIT", "limit of 100,000 files")
def tarball_members(size):
    _tarball(_header("package/a") * size)
    os.truncate("Packages/a.tgz", 2**20)
    return RESOLVE


# Models and arrays


def _model(nodes=None, **fields):
    x, y = (helper.make_tensor_value_info(name, 1, [1]) for name in "xy")
    graph = helper.make_graph(nodes or [_node("Identity")], "g", [x], [y])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("f", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8, **fields), "m.onnx")


def _node(operator, **fields):
    return helper.make_node(operator, ["x"], ["y"], **fields)


@trial("formats.onnx.reading:MODEL_LIMIT", "limit of 2048 MiB")
def model_size(size):
    hole("m.onnx", size)
    return "inspect m.onnx"


@trial("formats.onnx.reading:NODE_LIMIT", "limit of 1,000,000 nodes")
def inlined_nodes(size):
    functions = [helper.make_function("f", "F0", "x", "y", [_node("Identity")], [])]
    for level in range(size.bit_length()):
        body = [_node(f"F{level}", domain="f")] * 2
        functions.append(helper.make_function("f", f"F{level + 1}", "x", "y", body, []))
    _model([_node(functions[-1].name, domain="f")], functions=functions)
    return "inspect m.onnx"


@trial("support.parsing:NESTING_LIMIT", "subgraphs nest more deeply")
def subgraph_depth(size):
    _model()
    model = onnx.load("m.onnx")
    graph = model.graph
    for _ in range(size):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    Path("m.onnx").write_bytes(model.SerializeToString())
    return "inspect m.onnx"


@trial("formats.arrays:ARRAYS_LIMIT", "limit of 4 GiB")
def npz_bytes(size):
    _model()
    header = io.BytesIO()
    fields = {"descr": "|S0", "fortran_order": False, "shape": (size,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    return f"{CHECK} --inputs a.npz"


@trial("project.model_check:MOST_SAMPLES", "from 1 to 1000")
def samples(size):
    _model()
    return f"{CHECK} --samples {size}"


# Demos

RECORD = demos.record(demos.observation([1], [0]))


def _demo(records, brain=b""):
    Path("a.demo").write_bytes(demos.demo(records, brain))
    return "inspect a.demo"


@trial("mlagents.recordings.data:RECORD_LIMIT", "limit of 256 MiB a record")
def record_size(size):
    Path("a.demo").write_bytes(demos.demo([], steps=1) + demos.varint(size) + RECORD)
    return "inspect a.demo"


@trial("mlagents.recordings.data:VALUE_LIMIT", "limit of 67,108,864 values")
def observation_values(size):
    return _demo([demos.record(demos.observation([1, 1, size], png=b""))])


@trial("mlagents.recordings.data:VALUE_LIMIT", "limit of 67,108,864 values")
def actions(size):
    return _demo([RECORD], demos.brain(size))


@trial("mlagents.recordings.data:ARRAYS_LIMIT", "limit of 8,589,934,592")
def demo_export(size):
    return _demo([RECORD] * (size >> 22), demos.brain(2**20)) + " --npz a.npz"


# Prefabs and scenes

AGENT = policies.game_object(1) + policies.behavior(3, 1)


def _scene(*documents):
    policies.write_policy(Path("m.onnx"), continuous=1)
    policies.write_asset(Path("a.prefab"), *documents)
    return "inspect m.onnx --prefab a.prefab"


def _nested_prefabs(levels, copies):
    inner = AGENT
    for level in range(levels):
        policies.write_asset(Path(f"{level}.prefab"), inner, guid=f"{level:032}")
        ids = [(number + 1) << (2 * level % 56 + 4) for number in range(copies)]
        inner = "".join(policies.instance(number, source=f"{level:032}") for number in ids)
    return _scene(inner)


@trial("packages.unity.assets:SCENE_LIMIT", "limit of 256 MiB")
def scene_size(size):
    command = _scene(AGENT)
    os.truncate("a.prefab", size)
    return command


@trial("mlagents.prefabs.scenes:PART_LIMIT", "limit of 2,000,000 parts")
def scene_parts(size):
    return _nested_prefabs(size.bit_length(), copies=2)


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels")
def prefab_depth(size):
    return _nested_prefabs(size, copies=1)


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels")
def field_depth(size):
    return _scene(AGENT, "  a: " + "{b: " * size + "0" + "}" * size)


@trial("mlagents.prefabs.agents:BRANCH_LIMIT", "limit of 4,096 branches")
def branches(size):
    return _scene(policies.game_object(1), policies.behavior(3, 1, branches=[2] * size))
