"""What audit says of ML-Agents, its inference package, its trainer and the project's scripts."""

import json
import tomllib

import pytest

from registry.packages.auditing import audit
from registry.packages.unity.inference import oldest_editors
from registry.packages.unity.versions import oldest_editor
from registry.support.paths import BUNDLED
from tests.helpers.policies import BUFFER, CAMERA, RAY, script, write_asset
from tests.helpers.unity import ML_AGENTS, entry, write

BARRACUDA, SENTIS = "com.unity.barracuda", "com.unity.sentis"
SUCCESSOR = "com.unity.ai.inference"


def findings(project):
    return [found for found in audit(project.root).findings if found.rule != "preview-package"]


def rules(project):
    return [found.rule for found in findings(project)]


def test_every_fact_has_a_source():
    for rows in tomllib.loads((BUNDLED / "unity-facts.toml").read_text()).values():
        assert all(row["source"] for row in rows)


@pytest.mark.corpus
def test_the_oldest_editors_are_those_that_the_packages_name(corpus):
    published = json.loads((corpus / "unity/packages.json").read_text())
    for name in (ML_AGENTS, BARRACUDA, SENTIS, SUCCESSOR):
        for version, fields in published[name].items():
            known, named = oldest_editors({name: version}).get(name), oldest_editor(fields)
            if known and named:
                assert not named.is_before(known), (name, version)


def lock_with_shim(project):
    project.editor("6000.2.8f1")
    return project.ask({ML_AGENTS: "3.0.0"}).locked(
        {
            ML_AGENTS: entry("3.0.0", needs={SENTIS: "2.1.0"}),
            SENTIS: entry("2.2.0", 1, "builtin", {SUCCESSOR: "2.2.1"}),
            SUCCESSOR: entry("2.3.0", 2),
        }
    )


def test_ml_agents_3_does_not_compile_against_the_shim(project):
    (found,) = findings(lock_with_shim(project))
    assert (found.rule, found.severity) == ("inference-mismatch", "error")
    assert found.fix == f"Ask for {ML_AGENTS} 4.0.0 or later."


def test_a_barracuda_that_the_editor_chose_is_no_mismatch(project):
    project.ask({ML_AGENTS: "2.0.1"}).locked(
        {ML_AGENTS: entry("2.0.1", needs={BARRACUDA: "2.0.0"}), BARRACUDA: entry("3.0.0", 1)}
    )
    assert rules(project) == []


def test_a_sentis_that_the_editor_chose_and_cannot_work_is_put_down_to_the_editor(project):
    project.editor("6000.0.49f1")
    agents = entry("3.0.0-exp.1", needs={SENTIS: "1.2.0-exp.2"})
    project.ask({ML_AGENTS: "3.0.0-exp.1"}).locked({ML_AGENTS: agents, SENTIS: entry("2.1.2", 1)})
    (found,) = findings(project)
    assert "which this Editor takes in its place" in found.message


@pytest.mark.parametrize(
    ("agents", "pin", "sensor", "problem"),
    [
        ("2.0.1", "==1.0.0", CAMERA, "reads images channel-first"),
        ("2.0.1", ">=1.0", BUFFER, "do not undo"),
        ("2.0.1", "==1.0.0", RAY, None),
        ("2.0.1", "==0.30.0", CAMERA, None),
        ("2.0.1", ">=0.28", CAMERA, None),
        ("3.0.0", "==0.30.0", CAMERA, "reads images channel-last"),
        ("4.0.0", "~=0.28.0", BUFFER, "expect Barracuda's"),
        ("3.0.0", "==1.1.0", CAMERA, None),
        ("1.0.8", "==0.28.0", RAY, "model API 3"),
        ("1.0.8", "==0.16.1", CAMERA, None),
    ],
)
def test_the_trainer_must_go_with_the_package(project, agents, pin, sensor, problem):
    project.with_agents(agents)
    write_asset(project.root / "Assets/Bot.prefab", script(6, 1, sensor))
    write(project.root / "requirements.txt", f"torch<=2.8.0\nmlagents-envs\nmlagents{pin}\n")
    found = findings(project)
    assert [(one.rule, one.severity, one.line) for one in found] == [
        ("trainer-mismatch", "warning", 3)
    ] * bool(problem)
    assert not problem or problem in found[0].message


def test_ml_agents_from_git_is_known_by_what_it_asks_for(project):
    url = "https://git.example.com/ml-agents.git#release_20"
    agents = entry(url, 0, "git", {BARRACUDA: "3.0.0"}, hash="3f" * 20)
    project.ask({ML_AGENTS: url}).locked({ML_AGENTS: agents, BARRACUDA: entry("3.0.0", 1)})
    write_asset(project.root / "Assets/Bot.prefab", script(6, 1, CAMERA))
    write(project.root / "requirements.txt", "mlagents==1.1.0\ntorch==2.2.1")
    assert rules(project) == ["trainer-mismatch"]


@pytest.mark.parametrize(
    ("pins", "problem"),
    [
        ("mlagents==1.0.0\ntorch==2.9.0+cu128", "does not go with torch==2.9.0"),
        ("mlagents==0.30.0\ntorch==2.10.0", "another exporter"),
        ("mlagents==1.1.0\ntorch==1.13.1", "needs torch 2.1.1"),
        ("mlagents==1.1.0", "nothing keeps"),
        ("mlagents==1.1.0\ntorch>=2.2", "nothing keeps"),
        ("mlagents==1.1.0\ntorch~=2.2.1", None),
        ("mlagents==1.1.0\ntorch>=2.2,<2.9", None),
        ("mlagents==1.1.0\ntorch @ https://example.com/torch.whl", None),
        ("mlagents==0.30.0", None),
        ("torch==2.9.0", None),
    ],
)
def test_the_trainer_must_go_with_its_torch(project, pins, problem):
    write(project.with_agents("3.0.0").root / "requirements.txt", pins)
    assert rules(project) == ["torch-mismatch"] * bool(problem)
    assert not problem or problem in findings(project)[0].message


def test_pins_above_the_project_count_only_within_its_repository(project, tmp_path):
    project.with_agents("3.0.0")
    write(tmp_path / "pyproject.toml", '[project]\ndependencies = [\n"mlagents==1.1.0"]')
    assert rules(project) == []
    (tmp_path / ".git").mkdir()
    assert [(found.file, found.line) for found in findings(project)] == [("../pyproject.toml", 3)]


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("using System;\r\nusing Unity.Barracuda;", 2),
        ("using static Unity.Barracuda.WorkerFactory;", 1),
        ("/* a\nb */ using Net = Unity.Barracuda.NNModel;", 2),
        ('class A { char c = \'"\'; string s = @"\\";\nUnity.Barracuda.NNModel m; }', 2),
        ("#if A\n#if B\n#endif\nusing Unity.Barracuda;\n#endif\nusing Unity.Barracuda;", 6),
        ("using Unity.InferenceEngine;", 1),
        ("using Unity.Sentis;", None),
        ("// using Unity.Barracuda;\n/*\nusing Unity.Barracuda;\n*/", None),
        ('var name = "Unity.Barracuda";\n#region Unity.Barracuda', None),
        ("#if HAS_SENTIS\nusing Unity.Sentis;\n#else\nusing Unity.Barracuda;\n#endif", None),
        ("using Unity.BarracudaExtras;\nusing My.Unity.Barracuda;", None),
    ],
)
def test_a_script_that_uses_a_package_that_has_gone(project, code, line):
    write(project.with_agents("3.0.0").root / "Assets/Swap.cs", code)
    wanted = [("missing-namespace", "Assets/Swap.cs", line)] if line else []
    assert [(found.rule, found.file, found.line) for found in findings(project)] == wanted


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "shift_jis"])
def test_a_script_may_be_in_any_encoding(project, encoding):
    file = write(lock_with_shim(project).root / "Assets/Swap.cs", "")
    file.write_bytes("// 推論\nusing Unity.Sentis;".encode(encoding))
    found = findings(project)[0]
    assert (found.line, found.fix) == (2, "Port it to Unity.InferenceEngine, or delete it.")


@pytest.mark.parametrize(
    ("name", "content", "compiles"),
    [
        ("Kit/Kit.asmdef", {"defineConstraints": ["HAS_BARRACUDA"]}, True),
        ("Kit/Kit.asmdef", {"defineConstraints": []}, False),
        ("Plugins/Unity.Barracuda.dll", "", True),
        ("Barracuda/Tensor.cs", "namespace Unity.Barracuda {}", True),
    ],
)
def test_a_script_that_is_not_compiled_or_has_a_copy_is_sound(project, name, content, compiles):
    assets = project.with_agents("3.0.0").root / "Assets"
    write(assets / "Kit/Code/Swap.cs", "using Unity.Barracuda;")
    write(assets / "Samples~/Swap.cs", "using Unity.Barracuda;")
    write(assets / name, content)
    assert rules(project) == ([] if compiles else ["missing-namespace"])
