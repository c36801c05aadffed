"""Every text format that we read gives the same answer in each form in which people save it."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from registry.checks.pin_file import write_constraints
from registry.cli.main import cli
from registry.mlagents.prefabs.agents import read_agents
from registry.packages.audit_config import find_config
from registry.packages.auditing import audit
from registry.packages.pip_config import pip_setting
from registry.packages.python.constraints import read_constraints
from registry.packages.unity.assets import asset_guid
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.project import read_editor_version
from registry.packages.unity.upmconfig import UpmConfig
from registry.packages.uv_config import uv_index
from registry.project.lock import Lock, read_lock, render_lock
from registry.project.manifest import read_manifest
from registry.project.project import bundled_lock
from registry.results.documents import read_document
from registry.support.observer import SILENT
from tests.helpers import policies
from tests.helpers.index import forget_installer_settings

URL = "https://packages.example/simple"
LOCK = Lock({"onnx": bundled_lock().requests["onnx"]}, (bundled_lock().releases_of("onnx")[-1],))
RESULT = {"backend": "onnx", "version": "1.20.1", "subject": "é.onnx", "verdict": "mismatch"}
ASSET = policies.game_object(1) + policies.behavior(5, 1, branches=(5, 8))
PIN = "onnxruntime==1.20.1  # pinned by registry: onnx"


def as_json(value):
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def pinned(path):
    write_constraints(path, [PIN.replace("1.20", "1.22")])
    return [line.strip() for line in path.read_text().splitlines() if line.strip()]


def constrained(path):
    return str(read_constraints([path], ["onnxruntime"])["onnxruntime"])


def scene(path):
    policies.write_asset(Path("Agent.prefab"), ASSET, guid=policies.PREFAB)
    return [(agent.name, agent.branches) for agent in read_agents(path)]


def token(path):
    with patch("registry.server.running.open_server") as opened:
        CliRunner().invoke(cli, ["serve", "--token-file", str(path)], catch_exceptions=False)
    return opened.call_args.kwargs["token"]


# A file's name, its clean text, how it is read, and what that must give.
FORMATS = {
    "manifest": (
        "registry.toml",
        '[backends.onnx]\nversions = ">=1.18"\npick = "minor"\n\n[[models]]\npath = "é/a.onnx"\n',
        lambda path: ((x := read_manifest(path)).backends["onnx"].versions, x.models[0].path),
        (">=1.18", "é/a.onnx"),
    ),
    "audit table": (
        "registry.toml",
        '[audit]\nignore = ["stale-lock"]\nallow-hosts = ["a.example"]\n',
        lambda _: ((x := find_config(Path(), ["stale-lock"], SILENT)).ignore, x.allow_hosts),
        (("stale-lock",), ("a.example",)),
    ),
    "lock": ("registry.lock", render_lock(LOCK), read_lock, LOCK),
    "pinning": (
        "constraints.txt",
        f"numpy<2\n{PIN}\n",
        pinned,
        ["numpy<2", PIN.replace("1.20", "1.22")],
    ),
    "requirements": ("a.txt", "onnxruntime<2 \\\n  --hash=sha256:00\nnumpy\n", constrained, "<2"),
    "dependencies": (
        "pyproject.toml",
        '[project]\ndependencies = ["onnxruntime<2"]\n',
        constrained,
        "<2",
    ),
    "results": (
        "results.json",
        as_json({"schema": 1, "results": [RESULT]}),
        lambda path: [{name: vars(x)[name] for name in RESULT} for x in read_document(path)[0]],
        [RESULT],
    ),
    "Unity manifest": (
        "Packages/manifest.json",
        as_json({"dependencies": {"com.a": "file:é"}}),
        lambda path: Document.read(path).strict(),
        {"dependencies": {"com.a": "file:é"}},
    ),
    "Unity package": (
        "Packages/com.a/package.json",
        as_json({"name": "com.example.a", "version": "1.0", "unity": "2022.3"}),
        lambda _: sum("'1.0'" in each.message for each in audit(".").findings),
        1,
    ),
    "Editor version": (
        "ProjectSettings/ProjectVersion.txt",
        "m_EditorVersionWithRevision: 2022.3.10f1 (ff37)\nm_EditorVersion: 2022.3.10f1\n",
        lambda _: str(read_editor_version(Path("Packages"))),
        "2022.3.10f1",
    ),
    "upmconfig": (
        ".upmconfig.toml",
        f'[npmAuth."{URL}"]\ntoken = "abc"\n',
        lambda _: UpmConfig().find(URL).header,
        "Bearer abc",
    ),
    "prefab": ("a.prefab", ASSET, scene, [("Walker", (5, 8))]),
    "scene": (
        "a.unity",
        "%YAML 1.1\n" + policies.instance(100, [(5, "m_BehaviorName", "Runner")]),
        scene,
        [("Runner", (5, 8))],
    ),
    "meta": (
        "a.onnx.meta",
        f"fileFormatVersion: 2\nguid: {policies.MODEL}\n",
        lambda _: asset_guid(Path("a.onnx")),
        policies.MODEL,
    ),
    "pip": ("pip.conf", f"[global]\nindex-url = {URL}\n", lambda _: pip_setting("index-url"), URL),
    "uv": ("uv.toml", f'index-url = "{URL}"\n', lambda _: uv_index(), ("", URL)),
    "tool.uv": (
        "pyproject.toml",
        f'[[tool.uv.index]]\nname = "own"\nurl = "{URL}"\ndefault = true\n',
        lambda _: uv_index(),
        ("own", URL),
    ),
    "token": ("token.txt", "abc\n", token, "abc"),
}
FORMS = {
    "clean": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: f"\n{text}\n\n".encode(),
}
# Where the format's owner ignores case too. Unity and uv do not, and we must agree with them.
RECASED = {
    "manifest": ("backends.onnx", "versions", "minor", "models"),
    "audit table": ("audit", "ignore", "stale-lock"),
    "requirements": ("onnxruntime",),
    "dependencies": ("onnxruntime",),
    "results": ('"onnx"', "mismatch"),
    "Editor version": ("m_EditorVersion", "f1"),
    "upmconfig": ("https://packages.example",),
    "prefab": (policies.BEHAVIOR, "BranchSizes"),
    "meta": ("guid", policies.MODEL),
    "pip": ("index-url",),
}


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forget_installer_settings(monkeypatch)
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.setenv("UPM_USER_CONFIG_FILE", ".upmconfig.toml")


def read_as(kind, content):
    name, _, read, _ = FORMATS[kind]
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return read(Path(name))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_reads_the_same_however_it_was_saved(kind):
    _, text, _, expected = FORMATS[kind]
    found = {name: read_as(kind, save(text)) for name, save in FORMS.items()}
    assert found == dict.fromkeys(FORMS, expected)


@pytest.mark.parametrize("kind", RECASED)
def test_letter_case_is_ignored_where_it_is_harmless(kind):
    _, text, _, expected = FORMATS[kind]
    for word in RECASED[kind]:
        assert word in text
        text = text.replace(word, word.upper())
    assert read_as(kind, text.encode()) == expected
