import pytest

from registry.mlagents.init import unity_starter
from tests.helpers.policies import (
    MODEL,
    behavior,
    game_object,
    write_asset,
    write_meta,
    write_policy,
)
from tests.helpers.unity import Project, entry, write
from tests.mlagents.test_policies import write_demo

ACTIONS = {"continuous": 2, "branches": (2, 3)}


@pytest.fixture
def game(tmp_path):
    project = Project(tmp_path / "game").ask({}).locked({"com.unity.sentis": entry("2.1.0")})
    project.assets = project.root / "Assets"
    write_meta(write_policy(project.assets / "Walk/Models/p.onnx", **ACTIONS), MODEL)
    write_asset(project.assets / "Agent.prefab", game_object(1), behavior(5, 1, **ACTIONS))
    return project


def demo(path, **changes):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_demo(path, **changes)


def test_each_policy_gets_its_agents_and_the_nearest_demo_that_fits(game, tmp_path):
    write_policy(game.assets / "unused.onnx", continuous=1)
    write_policy(game.assets / "Samples~/hidden.onnx", continuous=1)
    demo(game.assets / "Far/a.demo")
    demo(game.assets / "Walk/Demos/b.demo")
    demo(game.assets / "Walk/Models/sensors.demo", shapes=((4,),))
    demo(game.assets / "Walk/Models/actions.demo", branches=(3, 2))
    walk = {"path": "Assets/Walk/Models/p.onnx", "demo": "Assets/Walk/Demos/b.demo"}
    assert unity_starter(game.root) == (
        ["sentis"],
        [{"path": "Assets/unused.onnx"}, {**walk, "prefab": "Assets"}],
    )
    assert unity_starter(game.assets / "Walk")[1][1]["prefab"] == ".."
    assert unity_starter(tmp_path) is None


def test_an_agents_own_demo_is_listed_even_if_it_has_ceased_to_fit(game):
    demo(game.assets / "Walk/Models/other.demo")
    demo(game.assets / "Walker.demo", shapes=((4,),))
    assert unity_starter(game.root)[1][0]["demo"] == "Assets/Walker.demo"


def test_what_cannot_be_read_is_told_of(game):
    for name in ("old.nn", "cut.onnx", "cut.demo"):
        write(game.assets / name, "version https://git-lfs")
    assert unity_starter(game.root, game)[1][0] == {"path": "Assets/cut.onnx"}
    for warning, name in zip(game.warnings, ("old.nn", "cut.demo", "cut.onnx"), strict=True):
        assert name in warning
