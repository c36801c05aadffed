from dataclasses import replace
from pathlib import Path
from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import InputError
from registry.mlagents.contract import Contract
from registry.mlagents.prefabs.agents import read_agents
from registry.mlagents.prefabs.fitting import prefab_findings
from tests.helpers.policies import (
    BEHAVIOR,
    BUFFER,
    CAMERA,
    GRID,
    MODEL,
    OWN_SCRIPT,
    PREFAB,
    RAY,
    TEXTURE,
    VECTOR,
    behavior,
    game_object,
    instance,
    script,
    stripped,
    write_asset,
    write_meta,
)

TAGS = "\n  - wall\n  - goal"
RAYS = script(6, 1, RAY, m_SensorName="Rays", m_DetectableTags=TAGS, m_RaysPerDirection=1)
AGENT = [game_object(1), behavior(5, 1, branches=(5, 8)), RAYS]
FITTING = Contract(
    api=3,
    observations={"obs_0": [12], "obs_1": [3]},
    continuous=0,
    discrete=13,
    branches=[5, 8],
    memory=0,
    deterministic=False,
    old_layout=[],
)


def agents(folder, *documents):
    return read_agents(write_asset(folder / "Agent.prefab", *documents))


def fit(folder, *documents, **changes):
    path = write_asset(folder / "Scene.unity", *documents)
    found = prefab_findings(replace(FITTING, **changes), folder / "p.onnx", path)
    return [f"{x.severity} {x.rule.removeprefix('prefab-')}" for x in found]


def test_each_sensor_has_its_shape_and_place(tmp_path):
    image = {"m_Width": 6, "m_Height": 4, "m_Grayscale": 0}
    (agent,) = agents(
        tmp_path,
        game_object(1),
        behavior(5, 1, size=2, stacks=10),
        RAYS,
        script(7, 1, CAMERA, m_SensorName="eye", m_ObservationStacks=2, **image),
        script(8, 1, TEXTURE, m_SensorName="map", m_Grayscale=1),
        script(9, 1, BUFFER, m_SensorName="Balls", m_MaxNumObservables=20, m_ObservableSize=3),
        script(10, 1, VECTOR, m_SensorName="goal", m_ObservationSize=2),
        script(11, 1, GRID, m_SensorName="a", m_DetectableTags=TAGS, m_GridSize="{x: 4, z: 5}"),
    )
    assert agent.sensors == (
        ("a-OneHot", (2, 4, 5)),
        ("Balls", (20, 3)),
        ("goal", (2,)),
        ("map", (1, None, None)),
        ("Rays", (12,)),
        ("StackingSensor_size10_VectorSensor_size2", (20,)),
        ("StackingSensor_size2_eye", (6, 4, 6)),
    )


@pytest.mark.parametrize(("kind", "actions"), [(0, (0, (8, 2))), (1, (8, ()))])
def test_an_old_asset_is_read_by_its_old_names(tmp_path, kind, actions):
    brain = (
        "\n    vectorObservationSize: 4\n    numStackedVectorObservations: 1"
        f"\n    vectorActionSize: 0800000002000000\n    vectorActionSpaceType: {kind}"
    )
    rays = script(6, 1, RAY, sensorName="Rays", detectableTags=TAGS, raysPerDirection=2)
    (agent,) = agents(
        tmp_path, game_object(1), script(5, 1, BEHAVIOR, m_BrainParameters=brain), rays
    )
    assert (agent.continuous, agent.branches) == actions
    assert [sensor.shape for sensor in agent.sensors] == [(20,), (4,)]


@pytest.mark.parametrize(
    ("children", "parent", "active", "count"),
    [(1, 1, 1, 2), (0, 1, 1, 1), (1, 0, 1, 1), (1, 1, 0, 1)],
)
def test_a_sensor_counts_only_on_an_active_descendant(tmp_path, children, parent, active, count):
    (agent,) = agents(
        tmp_path,
        *(game_object(1), game_object(10, parent, active), game_object(20, 10)),
        behavior(5, 1, m_UseChildSensors=children),
        script(6, 20, VECTOR, m_SensorName="goal", m_ObservationSize=2),
    )
    assert len(agent.sensors) == count


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["note fits"]),
        ({"branches": [8, 5]}, ["error actions"]),
        ({"branches": [5], "discrete": 5}, ["error actions"]),
        ({"continuous": 1}, ["error actions"]),
        ({"observations": {"obs_0": [3], "obs_1": [12]}}, ["error sensors"]),
        ({"observations": {"obs_0": [12], "obs_1": [4]}}, ["error sensors"]),
        ({"observations": {"obs_0": [12]}}, ["error sensors"]),
        ({"observations": {"obs_1": [3]}}, ["note fits"]),
        ({"observations": {"obs_0": [12], "obs_1": [7], "obs_2": [3]}}, ["warning cannot-tell"]),
        ({"api": 2, "branches": None, "observations": {"vector_observation": [15]}}, ["note fits"]),
        ({"api": 2, "observations": {"vector_observation": [14]}}, ["error sensors"]),
        ({"api": 2, "observations": {"vector_observation": [16]}}, ["warning cannot-tell"]),
        ({"continuous": None}, ["warning cannot-tell"]),
    ],
)
def test_a_definite_mismatch_is_an_error(tmp_path, changes, expected):
    assert fit(tmp_path, *AGENT, **changes) == expected


def test_an_unknown_script_can_explain_only_what_the_model_has_besides(tmp_path):
    scripted = [*AGENT, script(7, 1, OWN_SCRIPT)]
    more = {"obs_0": [12], "obs_1": [3], "obs_2": [1]}
    assert fit(tmp_path, *scripted, continuous=1) == ["note cannot-tell"]
    assert fit(tmp_path, *scripted, branches=[5, 8, 2], discrete=15) == ["note cannot-tell"]
    assert fit(tmp_path, *scripted, observations=more) == ["note cannot-tell"]
    assert fit(tmp_path, *scripted, branches=[2, 5, 8], discrete=15) == ["error actions"]
    agent_script = script(7, 1, OWN_SCRIPT, hasUpgradedFromAgentParameters=1)
    assert fit(tmp_path, *AGENT, agent_script, continuous=1) == ["error actions"]


def test_deterministic_inference_needs_its_outputs(tmp_path):
    asking = [game_object(1), behavior(5, 1, branches=(5, 8), m_DeterministicInference=1), RAYS]
    assert fit(tmp_path, *asking) == ["error deterministic"]
    assert fit(tmp_path, *asking, deterministic=True) == ["note fits"]


def test_two_sensors_cannot_share_a_name(tmp_path):
    shapes = {"obs_0": [12], "obs_1": [12], "obs_2": [3]}
    assert fit(tmp_path, *AGENT, RAYS.replace("&6", "&7"), observations=shapes) == ["error sensors"]


def test_the_meta_file_says_which_agents_must_fit(tmp_path):
    other = [game_object(30), behavior(35, 30, continuous=2, model="d" * 32)]
    assert fit(tmp_path, *other, *AGENT) == ["note fits"]
    write_meta(tmp_path / "p.onnx", MODEL)
    assert fit(tmp_path, *other, *AGENT) == ["note fits"]
    swapping = script(36, 30, OWN_SCRIPT, spare=f"{{fileID: 5, guid: {MODEL}, type: 3}}")
    assert "error actions" in fit(tmp_path, *other, swapping, *AGENT)
    write_meta(tmp_path / "p.onnx", "D" * 32)
    assert "error actions" in fit(tmp_path, *other, *AGENT)
    write_meta(tmp_path / "p.onnx", "e" * 32)
    assert fit(tmp_path, *other, *AGENT) == ["note fits", "note other-model"]


def test_instances_change_their_own_copy_of_a_prefab(tmp_path):
    assets = tmp_path / "Assets"
    write_asset(assets / "Prefabs" / "Agent.prefab", *AGENT, guid=PREFAB)
    sizes = "m_BrainParameters.m_ActionSpec.BranchSizes.Array"
    changes = [
        (5, "m_BrainParameters.VectorObservationSize", 9),
        (5, f"{sizes}.size", 3),
        (5, f"{sizes}.data[2]", 4),
        (5, "m_Model", "d" * 32),
        (6, "m_DetectableTags.Array.size", 1),
        (2, "m_LocalPosition.x", 1),
    ]
    changed, plain, cut, extended = agents(
        assets / "Scenes",
        *(instance(100, changes), instance(200), instance(300, removed=[6]), instance(400)),
        stripped(77, part=1, of=400),
        script(78, 77, VECTOR, m_SensorName="goal", m_ObservationSize=2),
        instance(500, removed=[1]),
    )
    assert (changed.branches, changed.model, plain.branches) == ((5, 8, 4), "d" * 32, (5, 8))
    shapes = [[x.shape[0] for x in agent.sensors] for agent in (changed, plain, cut, extended)]
    assert shapes == [[9, 9], [12, 3], [3], [2, 12, 3]]
    assert (changed.file.parent.name, plain.file.parent.name) == ("Scenes", "Prefabs")


def test_an_override_reaches_into_a_nested_prefab(tmp_path):
    write_asset(tmp_path / "Inner.prefab", *AGENT, guid=PREFAB)
    write_asset(tmp_path / "Area.prefab", game_object(1), instance(64, parent=1), guid="d" * 32)
    change = (64 ^ 6, "m_RaysPerDirection", 0)
    (agent,) = agents(tmp_path, instance(1024, [change], source="d" * 32))
    assert agent.sensors[0].shape == (4,)


def test_a_prefab_that_is_not_found_means_cannot_tell(tmp_path):
    assert fit(tmp_path, instance(100)) == ["warning cannot-tell"]
    assert fit(tmp_path, *AGENT, instance(100, parent=1), continuous=1) == ["note cannot-tell"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    expected = agents(tmp_path, *AGENT)
    path = tmp_path / "Agent.prefab"
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert read_agents(path) == expected


@pytest.mark.parametrize(
    ("documents", "cause", "line"),
    [
        ([], "not a Unity prefab", None),
        ([game_object(1)], "no agent", None),
        ([behavior(5, 1, a="&x [1, 1]", b="[*x, *x]")], "alias", 4),
        ([behavior(5, 1, a="[" * 100 + "]" * 100)], "nested past", 4),
        ([behavior(5, 1, a="[" * 100_000)], "nested past|depth", ANY),
        ([behavior(5, 1, a="b: c")], "not Unity's YAML", 17),
        ([behavior(5, 1, size="many")], "'many', not a whole number", 3),
        ([behavior(5, 1, branches=[-1])], "'-1', not a whole number", 3),
        ([behavior(5, 1, branches=[1]).replace("01000000", "010")], "eight hex digits", 4),
        ([behavior(5, 1) + "<<<<<<< HEAD\n"], "merge conflict", 3),
        ([behavior(5, 1), game_object(1, 10), game_object(10, 1)], "in a circle", 3),
        ([instance(100)], "contain one another", None),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, documents, cause, line):
    with pytest.raises(InputError, match=cause) as caught:
        read_agents(write_asset(tmp_path / "Agent.prefab", *documents, guid=PREFAB))
    assert caught.value.line == line


def test_prefabs_that_multiply_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("registry.mlagents.prefabs.scenes.PART_LIMIT", 10_000)
    write_asset(tmp_path / "0.prefab", *AGENT, guid=f"{0:032}")
    for level in range(1, 12):
        copies = [instance(n << 4 * level + 4, source=f"{level - 1:032}") for n in range(1, 10)]
        path = write_asset(tmp_path / f"{level}.prefab", *copies, guid=f"{level:032}")
    with pytest.raises(InputError, match="limit of 10,000 parts"):
        read_agents(path)


@given(st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path, data):
    text = "".join(AGENT)
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(st.text("-:{}[]&*!'\"\n\t\0 0é", max_size=4))
    damaged = text[:start] + insert + text[start + data.draw(st.integers(0, 40)) :]
    try:
        outcome = len(agents(tmp_path, damaged))
    except InputError as error:
        outcome = error.file
    assert outcome in (1, str(tmp_path / "Agent.prefab"))


def test_a_folder_stands_for_every_agent_in_it_that_uses_the_policy(tmp_path):
    assets, variant = tmp_path / "Assets", "e" * 32
    model = write_meta(write_asset(assets / "p.onnx"), MODEL)
    write_asset(assets / "Prefabs/Agent.prefab", *AGENT, guid=PREFAB)
    write_asset(assets / "Prefabs/Variant.prefab", instance(100), guid=variant)
    write_asset(assets / "Other.prefab", game_object(1), behavior(5, 1, model="d" * 32))
    for ignored in ("Library/A.prefab", "Assets/Samples~/A.prefab"):
        write_asset(tmp_path / ignored, game_object(1), behavior(5, 1))
    (tmp_path / "ProjectSettings").mkdir()

    def found(folder):
        return [(x.rule, Path(x.file).name) for x in prefab_findings(FITTING, model, folder)]

    assert found(tmp_path) == [("prefab-fits", "Agent.prefab")]
    # Neither scene names the policy, or even the prefab that does.
    wider = [(100 ^ 5, "m_BrainParameters.VectorObservationSize", 4)]
    for name in "AB":
        write_asset(assets / f"Scenes/{name}.unity", instance(200, wider, source=variant))
    (assets / "Scenes/C.unity").write_bytes(b"\0\0\0\1")
    assert found(assets / "Scenes") == [
        ("prefab-sensors", "A.unity"),
        ("prefab-sensors", "B.unity"),
        ("prefab-cannot-tell", "C.unity"),
    ]
    write_meta(model, "f" * 32)
    assert found(assets / "Prefabs") == [("prefab-other-model", "Prefabs")]
    with pytest.raises(InputError, match=r"no \.meta file"):
        prefab_findings(FITTING, assets / "copy.onnx", assets)
