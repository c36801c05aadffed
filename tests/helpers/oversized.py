"""For each limit, the costliest input of a given size that we know of.

A builder writes it into the current folder and returns the command line that reads it.
"""

import gzip
import io
import json
import math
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


class Size(int):
    past = False
    """It is one more than the limit, where any input will do that is cheap to write."""


class Trial(NamedTuple):
    build: object
    constant: str
    refusal: str
    code: int = 2
    slow: bool = True
    """Whether the input just inside the limit takes more than a second or two."""
    gibibytes: int = 2

    def command(self, past):
        size = Size(resolve_name(f"registry.{self.constant}") + past)
        size.past = past
        return self.build(size)


TRIALS = {}
CHECK = "check-model m.onnx --backend reference"
RESOLVE = "resolve --offline"
EXPORT = "export onnx>=9"


def trial(*facts, **options):
    return lambda build: TRIALS.setdefault(build.__name__, Trial(build, *facts, **options))


def filled(size, piece, head="", tail=""):
    """Text of exactly that size. A piece is numbered where it has a ``%``."""
    room = size - len(head) - len(tail)
    if "%" in piece:
        return head + "".join(piece % n for n in range(room // len(piece % 0))).ljust(room) + tail
    return head + (piece * (room // len(piece))).ljust(room) + tail


def save(name, text):
    return write(Path(name), text)


def sized(name, size, piece, head="", tail=""):
    """Past the limit nothing should be read, so a hole will do."""
    save(name, head if size.past else filled(size, piece, head, tail))
    os.truncate(name, size)


# TOML and other configuration


@trial("packages.python.manifest:MANIFEST_LIMIT", "limit of 1 MiB")
def manifest_size(size):
    save("registry.toml", filled(size, '[[models]]\npath="%05x"\n'))
    return RESOLVE if size.past else "audit"


@trial("support.toml:TABLE_LIMIT", "limit of 500,000 dots")
def toml_tables(size):
    tables = "".join(f"[{n}{'.a' * 49}]\n" for n in range(size // 50)) + "[a]\n" * (size % 50)
    save("registry.lock", tables if size.past else filled(2**24, "%06x=1\n", tables))
    save("registry.toml", "[backends.onnx]")
    return "export onnx"


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels", slow=False)
def toml_depth(size):
    save("registry.toml", f"[backends.onnx.options]\na = {'[' * (size - 4)}{']' * (size - 4)}")
    return RESOLVE


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels", slow=False)
def toml_key_parts(size):
    save("registry.toml", "a." * (400_000 if size.past else size - 1) + "a = 1")
    return RESOLVE


@trial("packages.pip_config:PIP_CONFIG_LIMIT", "limit of 32 KiB")
def pip_config_size(size):
    save("pip.conf", filled(size, " ", "[global]\nindex-url = file:///none\na", "a"))
    return "export onnx>=9 --offline"


@trial("support.files:TEXT_LIMIT", "limit of 16 MiB")
def text_size(size):
    Project(Path()).ask({})
    save("ProjectSettings/ProjectVersion.txt", filled(size, "\n"))
    return RESOLVE


@trial("packages.python.versions:TARGET_LIMIT", "limit of 2,000 characters", slow=False)
def target_length(size):
    _model()
    return ["check-model", "m.onnx", "--backend", filled(size, "||>1", "sentis>1")]


def _constrained():
    _model()
    return "check-model m.onnx --backend onnx --offline -c 0.txt"


@trial("packages.python.constraints:_MOST_FILES", "more than 50 files")
def included_files(size):
    for number in range(size):
        save(f"{number}.txt", "".join(f"-r {n}.txt\n" for n in range(size)) + "onnxruntime<1")
    return _constrained()


@trial("packages.python.constraints:_MOST_LINES", "more than 50 times")
def requirement_lines(size):
    save("0.txt", "".join(f"onnxruntime<0.{n}; extra == '{n}'\n" for n in range(size)))
    return _constrained()


@trial("packages.python.constraints:_LONGEST_LINE", "longer than 2000 characters")
def requirement_length(size):
    save("0.txt", filled(size, "(", "onnxruntime;", "x"))
    return _constrained()


# JSON


def _unity_manifest(member):
    Project(Path())
    save("Packages/manifest.json", f'{{"x": {member}, "dependencies": {{"com.a": "^1"}}}}')
    return RESOLVE


@trial("support.parsing:NESTING_LIMIT", "limit of 64 levels", slow=False)
def json_depth(size):
    return _unity_manifest("[" * (size - 1) + "]" * (size - 1))


@trial("packages.unity.jsonfile:VALUE_LIMIT", "limit of 250,000 values")
def unity_values(size):
    return _unity_manifest("[" * 62 + "0," * (size - 66) + "0" + "]" * 62)


@trial("packages.unity.selection:PACKAGE_LIMIT", "limit of 10", code=1)
def unity_packages(size):
    project = Project(Path()).ask({})
    for number in range(size):
        project.embed(f"com.a{number}")
    return RESOLVE


@trial("packages.unity.jsonfile:SLIP_LIMIT", "limit of 1,000 slips", code=1, slow=False)
def unity_slips(size):
    _unity_manifest("/**/" * size + "0")
    return "audit"


@trial("results.documents:RESULTS_LIMIT", "limit of 256 MiB", gibibytes=4)
def results_size(size):
    result = {"backend": "onnx", "version": "1", "subject": "a/%06x", "verdict": "pass"}
    piece, head = json.dumps(result | {"message": "x" * 900}), '{"schema": 1, "results": ['
    sized("r.json", size, f"{piece},", head, f"{piece % 0}]}}")
    return "report r.json"


@trial("support.parsing:VALUE_LIMIT", "limit of 10,000,000 values")
def json_values(size):
    save("r.json", '{"schema": 1, "results": [' + "{}," * ((size - 3) // 2) + '""]}')
    return "report r.json"


# Index pages


def _page(text):
    save("simple/onnxruntime/index.html", text)
    save("registry.toml", f'[indexes]\ndefault = "{Path("simple").absolute().as_uri()}"')
    return EXPORT


@trial("packages.http:PAGE_LIMIT", "limit of 64 MiB")
def page_size(size):
    _page("")
    sized("simple/onnxruntime/index.html", size, f"<b{' a' * 100}>")
    return EXPORT


@trial("packages.python.pages:FILE_LIMIT", "limit of 100,000 files", code=3)
def page_files(size):
    if size.past:
        return _page("<a href=a>" * size)
    links = (f"<a href=onnxruntime-1.{n}-py3-none-any.whl>" for n in range(size))
    return _page(f"<base href=/{'a' * 4000}/>{''.join(links)}")


@trial("packages.python.pages:TAG_COUNT_LIMIT", "limit of 1,000,000 tags", code=3)
def page_tags(size):
    return _page("<b>" * size)


@trial("packages.python.pages:TAG_LIMIT", "limit of 262,144 characters", code=3, slow=False)
def page_tag(size):
    return _page(filled(size, " a", "<a", ">"))


# Tarballs


def _tarball(*chunks, package=None):
    """Each chunk is compressed on its own, and repeated a number of times."""
    Project(Path()).ask({"com.a": "file:a.tgz"})
    content = package or json.dumps(package_json("com.a"))
    first = _member("package/package.json", len(content)) + content.encode()
    first += bytes(-len(first) % 512)
    with Path("Packages/a.tgz").open("wb") as file:
        for chunk, count in ((first, 1), *chunks, (bytes(1024), 1)):
            file.write(gzip.compress(chunk) * count)
    return RESOLVE


def _member(name, size=0):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf()


def _unpacking_to(size, random_bytes):
    block = np.random.default_rng(0).bytes(random_bytes).ljust(2**20, b"\0")
    header = _member("package/a", size - 1536)  # Two headers and package.json come before.
    return _tarball((header, 1), (block, size >> 20))


@trial("packages.unity.tarballs:PACKED_LIMIT", "limit of 1024 MiB", slow=False)
def tarball_size(size):
    _tarball()
    os.truncate("Packages/a.tgz", size)
    return RESOLVE


@trial("packages.unity.tarballs:UNPACKED_LIMIT", "limit of 2048 MiB")
def tarball_unpacked(size):
    return _unpacking_to(size, 6000)


@trial("packages.unity.tarballs:RATIO_LIMIT", "unpacks to more than the limit", slow=False)
def tarball_ratio(ratio):
    _unpacking_to(ratio * 2**20, 0)
    os.truncate("Packages/a.tgz", 2**20)
    return RESOLVE


@trial("packages.unity.tarballs:MEMBER_LIMIT", "limit of 100,000 files")
def tarball_members(size):
    member = _member("package/a")
    return _tarball(
        (member * 100, (size - 1) // 100), (member, (size - 1) % 100), (bytes(1), 10**5)
    )


@trial("packages.unity.package:PACKAGE_JSON_LIMIT", "limit of 1 MiB", slow=False)
def package_json_size(size):
    return _tarball(package=json.dumps(package_json("com.a")).ljust(size))


# Models and arrays


def _model(nodes=None, shape=(1,), **fields):
    x, y = (helper.make_tensor_value_info(name, 1, shape) for name in "xy")
    graph = helper.make_graph(nodes or [_node("Identity")], "g", [x], [y])
    graph.initializer.extend(fields.pop("weights", ()))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("f", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8, **fields)
    Path("m.onnx").write_bytes(model.SerializeToString())
    return "inspect m.onnx"


def _node(operator, source="x", target="y", **fields):
    return helper.make_node(operator, [source], [target], **fields)


@trial("models.reading:MODEL_LIMIT", "limit of 2048 MiB", gibibytes=8)
def model_size(size):
    _model()
    with Path("m.onnx").open("ab") as file:
        room = size - file.tell() - 7
        file.write(demos.varint(100 << 3 | 2) + demos.varint(room))  # A field that is not ONNX's.
        file.truncate(size)
    return "inspect m.onnx"


@trial("models.reading:NODE_LIMIT", "limit of 1,000,000 nodes", slow=False)
def inlined_nodes(size):
    bodies = [[_node("Identity")]] + [[_node(f"F{n}", domain="f")] * 10 for n in range(6)]
    functions = [helper.make_function("f", f"F{n}", "x", "y", x, []) for n, x in enumerate(bodies)]
    calls = [_node("F6", domain="f"), *[_node("Identity")] * (size - 10**6)]
    return _model(calls, functions=functions)


@trial("models.reading:SUBGRAPH_LIMIT", "limit of 31", slow=False)
def subgraph_depth(size):
    _model()
    model = onnx.load("m.onnx")
    graph = model.graph
    for _ in range(size):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
        graph.output.extend(model.graph.output)
    Path("m.onnx").write_bytes(model.SerializeToString())
    return "inspect m.onnx"


@trial("models.reading:RANK_LIMIT", "limit of 32 dimensions")
def rank(size):
    _model(shape=[1] * size)
    return CHECK


@trial("models.reading:DECLARED_LIMIT", "limit of 281,474,976,710,656 values")
def declared_values(size):
    _model(shape=[0, size], weights=[onnx.TensorProto(name="w", data_type=1, dims=[size])])
    return CHECK


def _npz(members):
    _model()
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, (dtype, count) in enumerate(members):
            header = io.BytesIO()
            fields = {"descr": dtype, "fortran_order": False, "shape": (count,)}
            np.lib.format.write_array_header_1_0(header, fields)
            size = count * np.dtype(dtype).itemsize
            with archive.open(f"{number}.npy", "w", force_zip64=size > 2**30) as member:
                member.write(header.getvalue())
                member.writelines(bytes(min(size - at, 2**24)) for at in range(0, size, 2**24))
    return f"{CHECK} --inputs a.npz"


@trial("models.samples:ARRAYS_LIMIT", "limit of 4 GiB", gibibytes=6)
def npz_bytes(size):
    return _npz([("|S0", size // 128), ("|u1", 1)] if size.past else [("|u1", size)])


@trial("models.samples:ARRAY_COUNT_LIMIT", "limit of 100,000 arrays")
def npz_arrays(size):
    command = _npz([("|u1", 0)] * (1 if size.past else size))
    if size.past:
        with zipfile.ZipFile("a.npz", "w") as archive:
            archive.writestr("a.npy", "")
            archive.filelist *= size
    return command


@trial("checks.models.request:MOST_SAMPLES", "from 1 to 1000")
def samples(size):
    _model()
    return f"{CHECK} --samples {size}"


# Demos


def _demo(records, brain=b""):
    Path("a.demo").write_bytes(demos.demo(records, brain))
    return "inspect a.demo"


def _blank(height, width):
    png = demos.png_of(np.zeros((height, width), np.uint8))
    return demos.record(demos.observation([1, height, width], png=png))


@trial("recordings.limits:RECORD_BYTES", "limit of 256 MiB a record", gibibytes=3)
def record_size(size):
    _demo([demos.record(demos.observation([1], [0]))])
    start = demos.record(demos.observation([1], [0])) + demos.varint(9 << 3 | 2)
    with Path("a.demo").open("r+b") as file:
        file.seek(34)
        file.write(demos.varint(size) + start + demos.varint(size - len(start) - 4))
        file.truncate(39 + size)
    return "inspect a.demo"


@trial("recordings.limits:RECORD_VALUES", "limit of 67,108,864 values")
def record_values(size):
    if size.past:
        return _demo([demos.record(demos.observation([1, 1, size], png=b""))])
    return _demo([_blank(2**13, size >> 13)])


@trial("recordings.limits:OBSERVATIONS", "limit of 4,096", slow=False)
def observations(size):
    return _demo([demos.record(*[demos.observation([1], [0])] * size)])


@trial("recordings.limits:ACTIONS", "limit of 1,048,576", slow=False)
def actions(size):
    return _demo([demos.record(demos.observation([1], [0]))], demos.brain(size, [size]))


def _wide_records(count, padded, values):
    """Records that take so many bytes in the file, and four for each value as arrays."""
    record = demos.record(demos.observation([1], [0]))
    record += demos.field(9, bytes(padded - len(record) - 5))
    return _demo([record] * count, demos.brain(values))


@trial("recordings.limits:RATIO", "limit of 10,000 times")
def demo_ratio(ratio):
    return _wide_records(1000, 400, 100 * ratio + (200 if ratio.past else -200))


@trial("recordings.limits:ARRAY_BYTES", "limit of 8,589,934,592", gibibytes=10)
def demo_export(size):
    return _wide_records((size >> 22) - (not size.past), 500, 2**20) + " --npz a.npz"


# Prefabs and scenes


def _scene(*documents):
    policies.write_policy(Path("m.onnx"), continuous=1)
    policies.write_asset(Path("a.prefab"), *documents)
    return "inspect m.onnx --prefab a.prefab"


AGENT = policies.game_object(1) + policies.behavior(3, 1)


@trial("models.assets:SCENE_LIMIT", "limit of 256 MiB", gibibytes=3)
def scene_size(size):
    command = _scene()
    sized("a.prefab", size, "guid:%032x", AGENT + policies.script(4, 1, "c" * 32))
    return command


@trial("models.scenes:PART_LIMIT", "limit of 2,000,000 parts")
def scene_parts(size):
    if size.past:
        return _scene("--- !u!1 &1\n" * size)
    fields = {"a" * 220: f"[{'0,' * 19_990}]"}
    scripts = (policies.script(9 + n, 7, policies.RAY, **fields) for n in range(size // 20_000))
    return _scene(AGENT, *scripts)


@trial("models.prefabs:LINK_LIMIT", "limit of 10,000,000 links")
def scene_links(size):
    agents = math.isqrt(size) + (1 if size.past else -2)
    return _scene(policies.game_object(1), *(policies.behavior(9 + n, 1) for n in range(agents)))


@trial("models.scenes:PREFAB_DEPTH_LIMIT", "limit of 32", slow=False)
def prefab_depth(size):
    inner = AGENT
    for number in range(size):
        policies.write_asset(Path(f"{number}.prefab"), inner, guid=f"{number:032}")
        inner = policies.instance(100 << number, source=f"{number:032}")
    return _scene(inner)


@trial("models.scenes:OBJECT_DEPTH_LIMIT", "limit of 256", slow=False)
def object_depth(size):
    objects = (policies.game_object(2 * n + 2, 2 * n) for n in range(size))
    return _scene(*objects, policies.behavior(1, 2 * size))


@trial("models.unity_yaml:COMPONENT_LIMIT", "limit of 262,144 characters", slow=False)
def component_size(size):
    header, _, body = policies.behavior(3, 1).partition("\n")
    return _scene(policies.game_object(1), f"{header}\n", filled(size, "0,", f"{body}  a: [", "]"))


@trial("models.unity_yaml:PATH_LIMIT", "limit of 256", slow=False)
def field_depth(size):
    depth = size - len("monobehaviour.a.")
    return _scene(AGENT, "  a: " + '{"": ' * depth + "0" + "}" * depth)


@trial("models.prefabs:BRANCH_LIMIT", "limit of 4,096 branches", slow=False)
def branches(size):
    return _scene(policies.game_object(1), policies.behavior(3, 1, branches=[2] * size))
