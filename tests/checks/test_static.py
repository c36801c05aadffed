import pytest

import registry
from registry.errors import InputError
from registry.formats.onnx.building import build_model, node
from registry.results import history
from registry.results.store import Store
from tests.helpers.policies import write_policy
from tests.helpers.toy import verdicts
from tests.helpers.unity import entry, write


def test_a_static_pass_is_marked_and_verifies_nothing(toy):
    arguments = ["check-model", toy.model(), "--backend", "sentis==2.1.0", "--pin"]
    document = toy.json(*arguments)
    (result,) = document["results"]
    assert (result["verdict"], result["static"], result["operators"]) == ("pass", True, ["Neg"])
    assert (document["safe"], document["pinned"]) == ({}, None)
    text = toy.run(*arguments)
    assert "pass (static)" in text.stdout
    assert "nothing is pinned" in text.stderr
    assert "model.onnx (static)" in toy.run(*arguments, "--format", "junit").stdout
    store = Store()
    assert (history.recorded(store, toy.folder), store.tally()) == ([], {})


def test_static_and_real_targets_add_up_and_share_the_options(toy):
    toy.release("1.0")
    write_policy(toy.folder / "p.onnx", branches=(2,))
    targets = ["--backend", "barracuda==3.0.0", "--backend", "toy>=1"]
    document = toy.json("check-model", "p.onnx", *targets, "-o", "ml-agents=1.9.1", code=1)
    assert verdicts(document) == {"1.0": "pass", "3.0.0": "unsupported"}
    assert document["safe"] == {"toy": "toy-runtime==1.0"}
    assert (
        "no option 'agents'"
        in toy.run("check-model", "p.onnx", *targets[:2], "-o", "agents=1").stderr
    )


def test_an_unknown_operator_needs_no_oracle_and_an_opset_is_warned_of_once(toy):
    signature = {"x": ("f4", [1])}, {"y": ("f4", [1])}
    custom = build_model([node("Relu", "x", "y", domain="my.ops")], *signature)
    (toy.folder / "custom.onnx").write_bytes(custom)
    (toy.folder / "new.onnx").write_bytes(
        build_model([node("Relu", "x", "y")], *signature, opset=17)
    )
    document = toy.json("check-model", "custom.onnx", "new.onnx", "--backend", "sentis>=2", code=1)
    assert set(verdicts(document, "custom.onnx").values()) == {"unsupported"}
    assert "my.ops.Relu" in document["results"][0]["message"]
    assert set(verdicts(document, "new.onnx").values()) == {"pass"}
    assert [(x["rule"], x["file"]) for x in document["findings"]] == [
        ("undocumented-opset", "new.onnx")
    ]


def test_the_release_follows_the_lock_of_the_models_unity_project(toy):
    write(toy.folder / "game" / "Packages" / "manifest.json", {"dependencies": {}})
    model = write_policy(toy.folder / "game" / "Assets" / "p.onnx", branches=(2,))
    for version, agents, verdict, code in [
        ("2.0.0", "2.0.1", "pass", 0),
        ("2.0.0", "1.9.1", "unsupported", 1),
        ("4.2.0-preview", "2.3.0-exp.3", "pass", 0),
        ("0.7.1-preview", "2.3.0-exp.3", "unavailable", 3),
    ]:
        entries = {"com.unity.barracuda": entry(version), "com.unity.ml-agents": entry(agents)}
        write(toy.folder / "game" / "Packages" / "packages-lock.json", {"dependencies": entries})
        report = registry.check_model([registry.ModelCheck(model, backends=["barracuda"])])
        assert [(x.version, x.verdict) for x in report.results] == [(version, verdict)]
        assert report.exit_code == code


def test_bisect_gives_the_release_that_first_documents_an_operator(toy):
    model = toy.model(operators=["Round"])
    found = toy.json("bisect", model, "--backend", "barracuda<2", code=1)
    change = {"before": "1.2.1-preview", "after": "1.3.0-preview"}
    assert found["boundaries"] == [{**change, "from": "unsupported", "to": "pass"}]
    assert found["reproducer"] is None
    assert "pass (static)" in toy.run("bisect", model, "--backend", "barracuda<2").stdout


def test_what_needs_an_environment_says_that_there_is_none(toy):
    for command in ("check-backend", "export"):
        result = toy.run(command, "sentis==1.2.0-exp.2")
        assert (result.returncode, "sentis is a static backend" in result.stderr) == (2, True)
    with pytest.raises(InputError, match="static backend"):
        registry.load_backend("barracuda")


def test_the_overview_lists_the_documented_releases(toy):
    (sentis,) = (x for x in registry.backends() if x.name == "sentis")
    assert (sentis.static, sentis.releases[-1].version) == (True, "2.1.3")
    assert "1.2.0-exp.2" in toy.run("backends").stdout


def test_a_manifest_may_list_a_static_backend_and_locks_nothing_for_it(toy):
    write_policy(toy.folder / "p.onnx", branches=(2,))
    toy.manifest("""
        [backends.sentis]
        versions = ["==1.2.0-exp.2", ">=2.1"]
        pick = "minor"
        [[models]]
        path = "p.onnx"
    """)
    assert toy.run("resolve", "--check").returncode == 0
    document = toy.json("check")
    assert verdicts(document) == {"1.2.0-exp.2": "pass", "2.1.3": "pass"}
    assert document["safe"] == {}
