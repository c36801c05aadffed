import json

import pytest

from registry.errors import ConflictError
from tests.helpers.unity import entry

AGENTS, BARRACUDA, SENTIS = (f"com.unity.{x}" for x in ("ml-agents", "barracuda", "sentis"))


def test_a_package_that_needs_a_newer_editor_is_warned_of(project, server):
    server.publish({"a 1.0.0": {"b": "1.0.0", "c": "1.0.0"}, "b 1.0.0": {}, "c 1.0.0": {}})
    server.packages["a"]["1.0.0"] |= {"unity": "2022.3", "unityRelease": "10f1"}
    server.packages["b"]["1.0.0"] |= {"unity": "2022.3", "unityRelease": "11f1"}
    server.packages["c"]["1.0.0"] |= {"unity": ["soon"], "unityRelease": 7}
    project.ask({"a": "1.0.0"}).resolve()
    assert project.warnings == ["b 1.0.0 needs Unity 2022.3.11 or later, not 2022.3.10f1"]


def test_sentis_beside_an_ml_agents_that_needs_barracuda(project, server):
    server.publish({f"{AGENTS} 2.0.1": {BARRACUDA: "2.0.0"}, f"{BARRACUDA} 2.0.0": {}})
    server.publish({f"{SENTIS} 2.0.0": {}})
    project.ask({AGENTS: "2.0.1", SENTIS: "2.0.0"}).resolve()
    assert f"runs on {BARRACUDA}" in project.warnings[0]
    assert f"ask for {AGENTS} 3.0.0" in project.warnings[0]


def test_a_manifest_version_that_loses_is_told_of_once(project, server):
    server.publish({"a 1.0.0": {"b": "2.0.0"}, "b 1.0.0": {}, "b 2.0.0": {}, "c 1.0.0": {}})
    project.ask({"a": "1.0.0", "b": "2.0.0"}).resolve()
    assert project.ask({"a": "1.0.0", "b": "1.0.0"}).resolve() == ("~ only the depth of b",)
    assert project.warnings == ["the manifest asks for b 1.0.0, but a raises it to 2.0.0"]
    assert project.ask({"a": "1.0.0", "b": "1.0.0", "c": "1.0.0"}).resolve() == ("+ c 1.0.0",)
    assert project.warnings == []


def test_a_lock_that_is_written_anyway_is_written_for_the_new_editor(project, server):
    server.publish({"a 1.0.0": {}})
    git = "https://git.example.com/kit.git"
    kit = entry(git, 0, "git", hash="a" * 40)
    project.editor("6000.0.23f1")
    project.locked({"com.unity.ugui": entry("1.0.0", 0, "builtin"), "kit": kit})
    project.ask({"com.unity.ugui": "1.0.0", "kit": git, "a": "1.0.0"})
    assert project.summary()["com.unity.ugui"] == ("2.0.0", 0)
    assert (project.entries["kit"], project.warnings) == (kit, [])


def test_an_unpublished_package_is_absent_and_no_fault_of_the_registry(project, server):
    server.answer = lambda _: (200, "application/json", json.dumps({"time": {"unpublished": {}}}))
    with pytest.raises(ConflictError, match="has no package called a"):
        project.ask({"a": "1.0.0"}).resolve()
