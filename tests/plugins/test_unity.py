import json

import pytest

from registry.errors import InputError, UnavailableError, UnsupportedError
from registry.hooks import ModelFacts, StaticTarget
from registry.hooks.loading import installed
from registry_plugins.unity.table import documentation
from tests.helpers.unity import entry, write


def releases(name, versions="", folders=(), pick="all", agents="auto"):
    target = StaticTarget(
        versions=versions, pick=pick, options={"ml-agents": agents}, folders=folders
    )
    return installed().static_backends[name].releases(target)


def judge(name, version, operators=("Gemm",), opset=9, api=None, memory=0, **target):
    (release,) = releases(name, version and f"=={version}", **target)
    opsets = {"ai.onnx": opset}
    return release.judge(
        ModelFacts(operators=operators, opsets=opsets, policy_api=api, policy_memory=memory)
    )


def project(folder, **versions):
    write(folder / "Packages" / "manifest.json", {"dependencies": {}})
    entries = {f"com.unity.{name.replace('_', '-')}": entry(x) for name, x in versions.items()}
    write(folder / "Packages" / "packages-lock.json", {"dependencies": entries})
    return folder


@pytest.mark.parametrize(
    ("name", "specifier", "pick", "expected"),
    [
        ("sentis", "", "all", "2.1.3"),
        ("sentis", "==1.2.0-EXP.2", "all", "1.2.0-exp.2"),
        ("sentis", ">=2, <2.1.2, !=2.1.0", "all", "2.0.0 2.1.1"),
        ("sentis", ">=1.6,<2.1", "all", "1.6.0-pre.1 2.0.0"),
        ("sentis", ">1.5.0-pre.2,<2", "all", "1.5.0-pre.3 1.6.0-pre.1"),
        ("sentis", "==2.0.* || ==1.1.*", "all", "1.1.0-exp.2 1.1.1-exp.2 2.0.0"),
        ("sentis", "~=2.0", "minor", "2.0.0 2.1.3"),
        ("sentis", "*", "latest", "2.1.3"),
        ("barracuda", "==1.3.2", "all", "1.3.2-preview"),
        ("barracuda", "==2.0", "all", "2.0.0"),
        ("barracuda", "==4.2.0-preview", "all", "4.2.0-preview"),
    ],
)
def test_a_specifier_means_these_releases(name, specifier, pick, expected):
    assert [x.version for x in releases(name, specifier, pick=pick)] == expected.split()


@pytest.mark.parametrize("specifier", ["2.1", "==", ">=2.*", "==02.1", "==1.0-", ">=9", "==1,==2"])
def test_a_specifier_that_means_nothing_is_refused(specifier):
    with pytest.raises(InputError):
        releases("sentis", specifier)


def test_an_operator_counts_from_the_release_that_documents_it():
    assert judge("sentis", "1.6.0-pre.1", ["GridSample"]) == {}
    with pytest.raises(UnsupportedError, match=r"does not list GridSample, com\.microsoft\.Gemm"):
        judge("sentis", "1.5.0-pre.3", ["Add", "GridSample", "com.microsoft.Gemm"])


def test_barracuda_has_lstm_for_policies_only():
    assert judge("barracuda", "3.0.0", ["LSTM"], api=3, memory=8) == {}
    with pytest.raises(UnsupportedError, match="policies only"):
        judge("barracuda", "3.0.0", ["LSTM"])


@pytest.mark.parametrize(
    ("name", "opset", "warned"),
    [
        ("sentis", 6, 1),
        ("sentis", 7, 0),
        ("sentis", 15, 0),
        ("sentis", 16, 1),
        ("barracuda", 11, 1),
    ],
)
def test_an_opset_outside_the_documented_range_is_a_warning(name, opset, warned):
    assert list(judge(name, "", opset=opset)) == ["undocumented-opset"] * warned


@pytest.mark.parametrize(
    ("name", "version", "agents", "accepted"),
    [
        ("barracuda", "1.3.2", "auto", [(2, 0), (2, 8)]),
        ("barracuda", "3.0.0", "1.9.1", [(2, 0), (2, 8)]),
        ("barracuda", "1.4.0", "auto", [(2, 0), (3, 0), (3, 8)]),
        ("sentis", "2.1.0", "auto", [(2, 0), (3, 0), (3, 8)]),
    ],
)
def test_ml_agents_accepts_only_its_own_model_apis(name, version, agents, accepted):
    for api, memory in [(1, 0), (2, 0), (2, 8), (3, 0), (3, 8), (4, 0)]:
        if (api, memory) in accepted:
            assert judge(name, version, api=api, memory=memory, agents=agents) == {}
        else:
            with pytest.raises(UnsupportedError, match=f"does not accept model API {api}"):
                judge(name, version, api=api, memory=memory, agents=agents)


def test_a_policy_in_barracudas_storage_order_works_on_barracuda_alone():
    facts = ModelFacts(operators=[], opsets={}, policy_api=3, policy_old_layout=["obs_0"])
    assert releases("barracuda")[0].judge(facts) == {}
    for name in ("sentis", "inference-engine"):
        with pytest.raises(UnsupportedError, match="obs_0 must be in Barracuda's storage order"):
            releases(name)[0].judge(facts)


def test_what_is_not_documented_is_not_passed_in_silence():
    assert list(judge("inference-engine", "", api=2)) == ["undocumented-api"]
    with pytest.raises(UnavailableError, match="no list of operators"):
        judge("barracuda", "0.7.1-preview")


def test_a_newer_release_is_unavailable_only_for_what_the_nearest_list_lacks():
    assert "that of 2.4.0" in releases("inference-engine", "==2.6.1")[0].caveat
    assert judge("inference-engine", "2.6.1", ["DFT"]) == {}
    with pytest.raises(UnavailableError, match=r"not known whether it has Gelu$"):
        judge("inference-engine", "2.6.1", ["Add", "Gelu"])
    with pytest.raises(UnsupportedError, match="model API 4"):
        judge("inference-engine", "2.6.1", ["Gelu"], api=4)


def test_a_unity_project_gives_the_release_and_the_ml_agents(tmp_path):
    folders = [project(tmp_path, barracuda="2.0.0", ml_agents="1.0.8") / "Assets"]
    assert [x.version for x in releases("barracuda", folders=folders)] == ["2.0.0"]
    with pytest.raises(UnsupportedError, match=r"ML-Agents 1\.0\.8"):
        judge("barracuda", "", api=3, folders=folders)
    assert judge("sentis", "2.1.0", api=3, folders=folders) == {}
    with pytest.raises(UnavailableError, match=r"no version of com\.unity\.sentis \(it has com"):
        judge("sentis", "", folders=folders)


@pytest.mark.corpus
def test_the_table_holds_what_the_manuals_list(corpus):
    manuals = json.loads((corpus / "agents" / "unity_operators.json").read_text())
    for package, listed in manuals.items():
        assert list(documentation(package)) == list(listed)
        for version, manual in listed.items():
            own = documentation(package)[version]
            assert own.operators == set(manual["operators"])
            assert own.policies_only == set(manual.get("notes", ()))
            opsets = manual["opsets"] or [manual["recommended_opset"]] * 2
            assert [own.opsets[0], own.opsets[-1]] == opsets
