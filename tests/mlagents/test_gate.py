"""`registry audit && registry check` on whole Unity projects, each with one fault."""

import shutil

import numpy as np
import onnx
import pytest

import registry
from registry.recordings import ActionSpec, AgentInfo, DemoWriter, Encoder
from registry.reports.models_text import check_report
from registry.runtime import ArraySensor
from registry.suites.catalogue import select_cases
from tests.helpers.policies import (
    BUFFER,
    CAMERA,
    GRID,
    MODEL,
    OWN_SCRIPT,
    PREFAB,
    behavior,
    game_object,
    instance,
    script,
    write_asset,
    write_meta,
    write_policy,
)
from tests.helpers.server import server_thread
from tests.helpers.unity import ML_AGENTS, Project, entry, write

OTHER = "d" * 32
DEFAULT, HEURISTIC, INFERENCE = 0, 1, 2


class Game(Project):
    """A project with one sound agent, Walker, whose model `init` has listed."""

    def __init__(self, root, agents="3.0.0"):
        super().__init__(root)
        self.assets = root / "Assets"
        self.with_agents(agents)
        self.policy("Walker.onnx", MODEL)
        self.agent("Walker.prefab", model=MODEL)
        self.init()

    def init(self):
        return registry.init(directory=self.root, observer=self)

    def policy(self, name="Other.onnx", guid=OTHER, *edits, **shape):
        return write_meta(write_policy(self.assets / name, *edits, continuous=2, **shape), guid)

    def agent(self, name="Other.prefab", *parts, kind=INFERENCE, guid=None, **fields):
        fields = {"model": OTHER, "m_BehaviorName": name.split(".")[0], **fields}
        parameters = behavior(5, 1, continuous=2, m_BehaviorType=kind, **fields)
        write_asset(self.assets / name, game_object(1), parameters, *parts, guid=guid)

    def check(self, **options):
        return registry.check(settings=registry.Settings(directory=self.root), **options)


@pytest.fixture
def game(tmp_path):
    return Game(tmp_path)


def faults(report):
    return [(found.severity, found.rule) for found in report.findings if found.severity != "note"]


def verdicts(report):
    return {result.subject.removeprefix("Assets/"): result.verdict for result in report.results}


def widen_a_gemm(graph):
    gemm = next(node for node in graph.node if node.op_type in ("Gemm", "MatMul"))
    gemm.CopyFrom(onnx.helper.make_node("Gemm", [gemm.input[0], "wide"], gemm.output, name="dense"))
    graph.initializer.append(onnx.numpy_helper.from_array(np.ones((11, 6), "f4"), "wide"))


def lose_the_file(game):
    game.policy().unlink()


def write_no_policy(game):
    text = '<ir_version: 4, opset_import: ["" : 9]> g (float[1] x) => (float[1] y) {y = Neg(x)}'
    onnx.save(onnx.parser.parse_model(text), game.policy())


MODEL_FAULTS = {
    "no file has the guid": (lambda game: None, "agent-model-missing"),
    "only the .meta is left": (lose_the_file, "agent-model-missing"),
    "no policy": (write_no_policy, "agent-model-unusable"),
    "not ONNX": (lambda game: write(game.policy(), "text"), "agent-model-unusable"),
    ".nn": (lambda game: game.policy("Other.nn"), "agent-model-unusable"),
    "another asset": (lambda game: game.policy("Other.bytes"), "agent-model-unusable"),
    "Gemm": (lambda game: game.policy("Other.onnx", OTHER, widen_a_gemm), "policy-contradiction"),
    "other sensors": (lambda game: game.policy(sensors=((9,),)), "prefab-sensors"),
}


def test_a_sound_project_passes(game):
    report = game.check()
    assert (report.exit_code, faults(report), verdicts(report)) == (0, [], {"Walker.onnx": "pass"})
    assert [finding.rule for finding in report.findings] == ["prefab-fits"]
    assert registry.audit(game.root).findings == []


@pytest.mark.parametrize("fault", MODEL_FAULTS)
def test_a_bad_model_fails_the_agent_that_needs_it_though_it_is_not_listed(game, fault):
    make, rule = MODEL_FAULTS[fault]
    make(game)
    game.agent(kind=DEFAULT)
    report = game.check()
    assert (report.exit_code, faults(report)) == (1, [("error", rule)])
    assert [result.status for result in report.results] == ["passed", "failed"]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("fault", MODEL_FAULTS)
def test_it_is_only_a_warning_for_a_heuristic_agent(game, fault, listed):
    make, rule = MODEL_FAULTS[fault]
    make(game)
    game.agent(kind=HEURISTIC)
    if listed:
        game.init()
    report = game.check()
    assert (report.exit_code, faults(report)) == (0, [("warning", rule)])


def test_the_node_whose_sizes_disagree_is_named(game):
    game.policy("Walker.onnx", MODEL, widen_a_gemm)
    report = game.check()
    assert "the Gemm node 'dense' disagree" in report.findings[0].message
    assert "wide is [11, 6]" in report.findings[0].message
    assert "pass (" not in check_report(report)


@pytest.mark.parametrize(
    ("kind", "parts", "wanted"),
    [
        (INFERENCE, [], [("error", "agent-model-missing")]),
        (DEFAULT, [], []),
        (HEURISTIC, [], []),
        (
            INFERENCE,
            [script(6, 1, OWN_SCRIPT, brain=f"{{fileID: 5, guid: {MODEL}, type: 3}}")],
            [("warning", "agent-model-missing")],
        ),
    ],
)
def test_an_agent_with_no_model(game, kind, parts, wanted):
    game.agent("Other.prefab", *parts, kind=kind, m_Model="{fileID: 0}")
    assert faults(game.check()) == wanted


def test_a_listed_model_that_is_deleted_names_its_agent(game):
    for name in ("Walker.onnx", "Walker.onnx.meta"):
        (game.assets / name).unlink()
    assert faults(game.check()) == [("error", "agent-model-missing"), ("error", "missing-path")]


def test_a_model_that_is_listed_for_a_running_backend_is_never_excused(game):
    game.agent("Walker.prefab", model=MODEL, kind=HEURISTIC)
    (game.assets / "Walker.onnx").unlink()
    assert game.check().exit_code == 0
    assert ("error", "missing-path") in faults(game.check(backends=["reference"]))


def test_the_pin_the_report_and_the_index_go_by_unlisted_models_too(toy, monkeypatch):
    for module in ("required", "check"):
        monkeypatch.setattr(
            f"registry.checks.{module}.select_cases", lambda _: select_cases(["signs"])
        )

    def add_a_sign(graph):
        graph.node.append(onnx.helper.make_node("Sign", [graph.input[0].name], ["unused"]))

    toy.release("1.1")
    toy.release("1.2", "if 'Sign' in operators: skew()")
    game = Game(toy.folder)
    toy.manifest('[backends.toy]\n[[models]]\npath = "Assets/Walker.onnx"')
    registry.resolve()
    assert game.check().exit_code == 0
    model = game.policy("Other.onnx", OTHER, add_a_sign)
    with server_thread(toy.folder) as server:
        assert server.versions() == ["1.1", "1.2"]
        game.agent()
        assert (server.versions(), registry.report().exit_code) == ([], 3)
        assert registry.check_model(pin=True).safe == {"toy": "toy-runtime==1.1"}
        assert game.check().safe == registry.report().safe == {"toy": "toy-runtime==1.1"}
        assert server.versions() == ["1.1"]
        model.write_text("version https://git-lfs.github.com/spec/v1")
        assert server.get("/verified/simple/toy-runtime/").status_code == 503
        assert registry.report().safe == {"toy": None}


def test_a_model_may_be_in_a_package(game):
    game.agent()
    cached = write_policy(game.root / "Library/PackageCache/kit@1.0.0/p.onnx", continuous=2)
    write_meta(cached, OTHER)
    report = game.check()
    assert (report.exit_code, len(report.results)) == (0, 2)


GOOD = [(5, "m_Model", MODEL)]
SPAWNER = script(6, 1, OWN_SCRIPT, prefab=f"{{fileID: 1, guid: {PREFAB}, type: 3}}")


@pytest.mark.parametrize(
    ("base", "others", "severities"),
    [
        ("Base.prefab", {"A.unity": [instance(7, GOOD)]}, ["warning"]),
        ("Base.prefab", {"A.prefab": [instance(7, [(5, "m_BehaviorType", 1)])]}, ["warning"] * 2),
        ("Base.prefab", {"A.unity": [instance(7, GOOD), instance(64)]}, ["error"]),
        ("Base.prefab", {"A.unity": [instance(7, [(5, "TeamId", 1)])]}, ["error", "warning"]),
        ("Base.prefab", {}, ["error"]),
        ("Resources/Base.prefab", {"A.unity": [instance(7, GOOD)]}, ["error"]),
        ("Base.prefab", {"A.unity": [instance(64, GOOD), game_object(1), SPAWNER]}, ["error"]),
        ("Base.prefab", {"A.unity": [instance(7, GOOD)], "Level.asset": [SPAWNER]}, ["error"]),
    ],
    ids=["model", "type", "once", "team", "unused", "resources", "spawner", "asset"],
)
def test_a_base_prefab_is_excused_only_if_it_is_always_overridden(game, base, others, severities):
    game.agent(base, guid=PREFAB)
    for name, documents in others.items():
        write_asset(game.assets / name, *documents)
    report = game.check()
    assert sorted(severity for severity, _ in faults(report)) == severities
    assert report.exit_code == ("error" in severities)


def test_an_override_in_a_scene_is_the_model_that_is_checked(game):
    game.agent("Walker.prefab", model=MODEL, guid=PREFAB)
    game.policy(sensors=((9,),))
    write_asset(game.assets / "Level.unity", instance(7, [(5, "m_Model", OTHER)]))
    report = game.check()
    assert verdicts(report) == {"Walker.onnx": "pass", "Other.onnx": "mismatch"}
    (error,) = (finding for finding in report.findings if finding.severity == "error")
    assert error.file.endswith("Level.unity")


def test_a_nn_file_on_barracuda_is_not_passed_unread(tmp_path):
    game = Game(tmp_path, "2.0.1")
    game.policy("Other.nn")
    game.agent()
    report = game.check()
    assert (report.exit_code, faults(report)) == (3, [("warning", "agent-model-unchecked")])


def test_a_running_backend_does_not_show_a_pass_beside_an_error(game):
    game.agent("Walker.prefab", model=MODEL, size=4)
    report = registry.check_model(
        options=registry.ModelCheck("", backends=["reference"]),
        settings=registry.Settings(directory=game.root),
    )
    assert report.results[0].detail["faults"] == ["prefab-sensors"]
    assert "pass (" not in check_report(report)


def test_the_locked_package_judges_the_agents_though_the_manifest_names_another(game):
    game.with_agents("4.0.0")
    report = game.check()
    assert {result.backend: result.verdict for result in report.results} == {
        "sentis": "unavailable",
        "inference-engine": "pass",
    }
    game.init()
    assert "no longer has sentis" in game.warnings[0]


def test_a_manifest_above_the_project_finds_its_agents(tmp_path, monkeypatch):
    game = Game(tmp_path / "game")
    listing = (game.root / "registry.toml").read_text().replace('"Assets', '"game/Assets')
    (game.root / "registry.toml").unlink()
    write(tmp_path / "registry.toml", listing)
    game.agent()
    monkeypatch.chdir(game.assets)
    report = registry.check()
    assert faults(report) == [("error", "agent-model-missing")]
    assert [finding.rule for finding in report.findings].count("prefab-fits") == 1


def test_init_again_adds_what_is_new_and_keeps_the_rest(game):
    manifest = game.root / "registry.toml"
    edited = (manifest.read_text() + "seed = 7  # Mine.\n").replace("\n", "\r\n").encode()
    manifest.write_bytes(edited)
    assert game.init().read_bytes() == edited
    game.policy()
    game.agent()
    assert "unlisted-model" in [finding.rule for finding in game.check().findings]
    added = b'\r\n[[models]]\r\npath = "Assets/Other.onnx"\r\nprefab = "Assets"\r\n'
    assert game.init().read_bytes() == edited + added
    assert "unlisted-model" not in [finding.rule for finding in game.check().findings]


def test_init_without_a_lock_lists_what_ml_agents_will_bring(tmp_path):
    project = Project(tmp_path).ask({ML_AGENTS: "2.0.1"})
    assert "[backends.barracuda]" in registry.init(directory=tmp_path, observer=project).read_text()
    assert "registry resolve" in project.warnings[0]


def test_a_newer_inference_package_is_judged_by_the_nearest_list(tmp_path):
    report = Game(tmp_path, "4.0.3").check()
    (result,) = report.results
    assert (report.exit_code, result.version, result.verdict) == (0, "2.6.1", "pass")
    assert "nearest older list, that of 2.4.0" in result.message
    assert "nearest older list" in check_report(report)


@pytest.mark.parametrize(
    ("agents", "verdict"),
    [("2.0.1", "unsupported"), ("3.0.0-exp.1", "unsupported"), ("3.0.0", "pass")],
)
def test_weights_in_a_side_file(tmp_path, agents, verdict):
    game = Game(tmp_path, agents)
    path = game.assets / "Walker.onnx"
    side = {"save_as_external_data": True, "location": "Walker.onnx.data", "size_threshold": 64}
    onnx.save(onnx.load(path), path, **side)
    assert verdicts(game.check()) == {"Walker.onnx": verdict}


@pytest.mark.parametrize("old_layout", [False, True])
@pytest.mark.parametrize("agents", ["2.0.1", "3.0.0"])
def test_a_buffer_policy_works_only_in_its_own_layout(tmp_path, agents, old_layout):
    game = Game(tmp_path, agents)
    game.policy(sensors=((5, 2),), old_layout=old_layout)
    buffer = script(6, 1, BUFFER, m_SensorName="b", m_MaxNumObservables=5, m_ObservableSize=2)
    game.agent("Other.prefab", buffer, size=0)
    fits = old_layout == (agents == "2.0.1")
    assert verdicts(game.check())["Other.onnx"] == ("pass" if fits else "unsupported")


def camera(**fields):
    return script(6, 1, CAMERA, m_SensorName="eye", m_Width=6, m_Height=5, **fields)


def grid(tags, **fields):
    listed, size = "\n  - tag" * tags, "{x: 6, y: 1, z: 5}"
    return script(6, 1, GRID, m_SensorName="g", m_DetectableTags=listed, m_GridSize=size, **fields)


@pytest.mark.parametrize(
    ("agents", "sensor", "problem"),
    [
        ("3.0.0-exp.1", camera(m_Compression=0), "scrambles"),
        ("4.0.0", camera(m_Compression=0, m_Grayscale=1, m_ObservationStacks=2), "scrambles"),
        ("3.0.0", grid(2, m_CompressionType=0), "scrambles"),
        ("3.0.0", camera(m_Compression=0, m_Grayscale=1), None),
        ("3.0.0", camera(m_Compression=1), None),
        ("2.0.1", camera(m_Compression=0), None),
        ("4.0.3", camera(m_Compression=0), None),
        ("2.0.1", grid(4, m_CompressionType=1, m_ObservationStacks=2), "too few PNGs"),
        ("4.0.3", grid(4, m_CompressionType=1, m_ObservationStacks=2), "too few PNGs"),
        ("2.0.1", grid(3, m_CompressionType=1, m_ObservationStacks=2), None),
        ("2.0.1", grid(4, m_CompressionType=1), None),
        ("2.0.1", grid(4, m_CompressionType=0, m_ObservationStacks=2), None),
        ("4.1.0", grid(4, m_CompressionType=1, m_ObservationStacks=2), None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_sensor_settings_that_a_version_gets_wrong(tmp_path, agents, sensor, problem):
    game = Game(tmp_path, agents)
    game.agent("Other.prefab", sensor, kind=DEFAULT, m_Model="{fileID: 0}")
    report = game.check()
    assert (report.exit_code, faults(report)) == (0, [("warning", "sensor-defect")] * bool(problem))
    assert not problem or problem in report.findings[-1].message


@pytest.mark.parametrize(
    ("engine", "version", "warnings"),
    [
        ("com.unity.barracuda", "3.0.0", 0),
        ("com.unity.sentis", "2.1.0", 1),
        ("com.unity.ai.inference", "2.2.1", 1),
        ("com.unity.ai.inference", "2.6.1", 0),
    ],
)
def test_sensor_settings_are_checked_for_ml_agents_from_git(game, engine, version, warnings):
    url = "https://git.example.com/ml-agents.git#release_22"
    agents = entry(url, 0, "git", {engine: version}, hash="3f" * 20)
    game.ask({ML_AGENTS: url}).locked({ML_AGENTS: agents, engine: entry(version, 1)})
    game.agent("Other.prefab", camera(m_Compression=0), kind=DEFAULT, m_Model="{fileID: 0}")
    messages = [found.message for found in game.check().findings if found.rule == "sensor-defect"]
    assert len(messages) == warnings
    assert all("may be one that scrambles" in message for message in messages)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("agents", ["2.0.1", "3.0.0"])
def test_a_demo_trains_only_in_its_own_channel_order(tmp_path, agents, channels_last):
    game = Game(tmp_path, agents)
    game.policy(sensors=((3, 5, 6),))
    game.agent("Other.prefab", camera(), size=0)
    random = np.random.default_rng(0)
    encoder = Encoder(channels_last=channels_last)
    with DemoWriter(game.assets / "Other.demo", ActionSpec(2), encoder=encoder) as demo:
        for step in range(4):
            sensor = ArraySensor("eye", random.random((3, 5, 6)))
            demo.write(AgentInfo([sensor], done=step == 3), [0, 0], [])
    game.init()
    rules = {finding.rule for finding in game.check().findings if "demo" in finding.rule}
    assert rules == {"demo-fits" if channels_last == (agents == "2.0.1") else "demo-layout"}


# The command, its exit code, and the rules and verdicts that are not plain good news.
MADE_UP_PROJECTS = {
    "4710-gemm-size": ("check", 1, {"policy-contradiction", "load-error"}),
    "5790-stacked-png-grid": ("check", 0, {"sensor-defect"}),
    "6041-trainer-pin": ("audit", 0, {"trainer-mismatch", "torch-mismatch"}),
    "6228-mlagents3-on-sentis-shim": ("audit", 1, {"inference-mismatch"}),
    "6239-uncompressed-camera": ("check", 0, {"sensor-defect"}),
    "6251-external-data-barracuda": ("check", 1, {"unsupported"}),
    "agent-without-model": ("check", 1, {"agent-model-missing", "load-error"}),
    "channel-last-demo-on-3.0": ("check", 0, {"demo-layout"}),
    "csharp-barracuda": ("audit", 1, {"missing-namespace"}),
    "feature2d-on-2021.3.29": ("audit", 0, set()),
    "heuristic-only": ("check", 0, {"prefab-sensors"}),
    "mlagents-4.0.3": ("check", 0, set()),
    "model-added-after-init": ("check", 1, {"prefab-sensors", "mismatch"}),
    "new-buffer-export-on-barracuda": ("check", 1, {"unsupported"}),
    "nn-on-sentis": ("check", 1, {"agent-model-unusable", "load-error"}),
}


@pytest.mark.corpus
@pytest.mark.parametrize("name", MADE_UP_PROJECTS)
def test_the_corpus_projects_give_their_answers(corpus, name):
    command, code, wanted = MADE_UP_PROJECTS[name]
    root = corpus / "unity" / "agents" / name
    if command == "audit":
        report = registry.Report([], findings=registry.audit(root).findings)
        assert any(severity == "error" for severity, _ in faults(report)) == code
    else:
        report = registry.check(settings=registry.Settings(directory=root))
        assert report.exit_code == code
    found = {rule for _, rule in faults(report)} | set(verdicts(report).values())
    assert found - {"pass", "outputs-ignore-inputs"} == wanted


@pytest.mark.corpus
def test_ml_agents_own_examples_pass(corpus, tmp_path):
    project = Project(tmp_path).with_agents("3.0.0")
    (tmp_path / "Assets").mkdir()
    for file in (corpus / "agents").glob("*/r22__*"):
        if file.parent.name == "prefabs" or file.with_name(f"{file.name}.meta").exists():
            for copied in file.parent.glob(f"{file.name}*"):
                shutil.copyfile(copied, tmp_path / "Assets" / copied.name)
    write(project.root / "registry.toml", "[backends.sentis]\n")
    report = registry.check(settings=registry.Settings(directory=tmp_path))
    # The corpus has only one of the models that WallJump's agent switches between.
    assert (report.exit_code, faults(report)) == (0, [("warning", "agent-model-missing")])
    assert [name for name, verdict in verdicts(report).items() if verdict != "pass"] == [
        "r22__WallJumpArea.prefab"
    ]
