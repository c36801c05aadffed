"""Prefabs and scenes: the splitting and the fields against PyYAML, and the saved forms agree."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from registry.errors import InputError
from registry.mlagents.contract import Contract
from registry.mlagents.prefabs.agents import read_agents
from registry.mlagents.prefabs.fitting import prefab_findings
from registry.mlagents.prefabs.unity_yaml import property_path, read_fields
from tests.helpers import policies as made

NEXT_FILE = b"\n#prefab\n"
WORDS = [
    *(b"\n--- !u!114 &", b"\n--- !u!1001 &", b" stripped", b"\n<<<<<<< ", b"\n  - ", b"\n---\n"),
    *b"m_IsActive m_ObservationStacks m_UseChildSensors ffffffff 9999999999 &a *a !! ?".split(),
    *(guid.encode() for guid in (made.CAMERA, made.TEXTURE, made.BUFFER, made.VECTOR, made.GRID)),
]
SCENE, PREFAB = Path("Scene.unity"), Path("Agent.prefab")
ACTIONS = {"continuous": 0, "discrete": 13, "branches": [5, 8], "deterministic": False}
CONTRACT = Contract(
    api=3, observations={"obs_0": [12], "obs_1": [3]}, memory=0, old_layout=[], **ACTIONS
)


def seeds():
    tags = "\n  - wall\n  - goal"
    rays = made.script(6, 10, made.RAY, m_SensorName="R", m_DetectableTags=tags, raysPerDirection=1)
    parts = [made.game_object(1), made.game_object(10, 1), made.behavior(5, 1, branches=(5, 8))]
    agent = "".join([*parts, rays]).encode()
    changes = [(6, "raysPerDirection", 2), (10, "m_IsActive", 0), (5, "m_Model", made.MODEL)]
    scene = made.instance(100, changes, removed=[6]) + made.stripped(200, 1, 100)
    yield agent
    yield scene.encode() + NEXT_FILE + agent
    yield rays.partition("\n")[2].encode()


def check(data):
    with suppress(InputError):
        _check_fields(data.decode(errors="replace"))
    agents = _agents(data)
    for agent in agents or ():
        lines = re.split(r"\r\n|\r|\n", agent.file.read_bytes().decode("utf-8-sig"))
        assert lines[agent.line - 1].startswith("--- !u!")
    if agents is not None:
        for api in (2, 3):
            for finding in prefab_findings(replace(CONTRACT, api=api), Path("a.onnx"), SCENE):
                finding.message.encode()
    # Spaces at a line's end count only in block scalars, and after a backslash.
    if not re.search(rb"[|>\\\r\0]|[^\x00-\x7f]", data):
        assert _agents(data, b"  \r\n") == agents


def _agents(data, line_end=b"\n"):
    scene, _, prefab = data.partition(NEXT_FILE)
    SCENE.write_bytes(scene.replace(b"\n", line_end))
    PREFAB.write_bytes(prefab.replace(b"\n", line_end))
    made.write_meta(PREFAB, made.PREFAB)
    try:
        return read_agents(SCENE)
    except InputError:
        return None


def _check_fields(text):
    fields = read_fields(text, SCENE, 1)
    if not re.search(r"(?i)branchsizes|vectoractionsize", text):
        documents = yaml.compose_all(text, yaml.CBaseLoader)
        assert fields == dict(pair for document in documents for pair in _flattened(document, ""))


def _flattened(node, path):
    if isinstance(node, yaml.ScalarNode):
        yield path[:-1], node.value
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _flattened(value, f"{path}{property_path(key.value)}.")
    else:
        for place, item in enumerate(node.value):
            yield from _flattened(item, f"{path}array.data[{place}].")
        yield f"{path}array.size", str(len(node.value))
