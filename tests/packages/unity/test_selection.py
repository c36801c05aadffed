import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import ConflictError, InputError
from tests.helpers.unity import entry, package_json, write

BURST, MATHS = "com.unity.burst", "com.unity.mathematics"


def test_the_highest_request_wins_even_over_the_manifest(project, server):
    server.publish({"a 1.0.0": {"b": "2.0.0"}, "b 1.0.0": {}, "b 2.0.0": {}, "b 3.0.0": {}})
    project.ask({"a": "1.0.0", "b": "1.0.0"})
    assert project.summary() == {"a": ("1.0.0", 0), "b": ("2.0.0", 1)}


def test_a_higher_prerelease_beats_a_lower_release(project, server):
    server.publish({"a 1.0.0": {"b": "1.1.0-pre.10"}, "c 1.0.0": {"b": "1.1.0-pre.9"}})
    server.publish({"b 1.0.0": {}, "b 1.1.0-pre.9": {}, "b 1.1.0-pre.10": {}})
    assert project.ask(dict.fromkeys("abc", "1.0.0")).summary()["b"] == ("1.1.0-pre.10", 1)


def test_a_superseded_version_adds_and_raises_nothing_but_shortens_paths(project, server):
    server.publish(
        {
            "a 1.0.0": {"b": "2.0.0", "e": "1.0.0"},
            "b 1.0.0": {"c": "1.0.0", "d": "1.0.0", "e": "2.0.0"},
            "b 2.0.0": {"c": "1.0.0"},
            **{key: {} for key in ("c 1.0.0", "d 1.0.0", "e 1.0.0", "e 2.0.0")},
        }
    )
    assert project.ask({"a": "1.0.0", "b": "1.0.0"}).summary() == {
        "a": ("1.0.0", 0),
        "b": ("2.0.0", 1),
        "c": ("1.0.0", 1),
        "e": ("1.0.0", 1),
    }


def test_a_nearer_request_for_a_lower_version_does_not_set_the_depth(project, server):
    server.publish({"a 1.0.0": {"b": "1.0.0", "c": "1.0.0"}, "b 1.0.0": {"c": "2.0.0"}})
    server.publish({"c 2.0.0": {}})
    assert project.ask({"a": "1.0.0"}).summary()["c"] == ("2.0.0", 2)


def test_the_editors_minimum_lifts_indirect_requests_only(project, server):
    server.publish({"a 1.0.0": {BURST: "1.6.0"}})
    server.publish({f"{BURST} {version}": {} for version in ("1.5.0", "1.6.0", "1.8.8")})
    assert project.ask({"a": "1.0.0"}).summary()[BURST] == ("1.8.8", 1)
    assert project.warnings == []
    assert project.ask({"a": "1.0.0", BURST: "1.6.0"}).summary()[BURST] == ("1.6.0", 0)
    assert project.ask({"a": "1.0.0", BURST: "1.5.0"}).summary()[BURST] == ("1.8.8", 1)


def test_an_unpublished_minimum_gives_way_with_a_warning(project, server):
    server.publish({"a 1.0.0": {BURST: "1.6.0"}, f"{BURST} 1.6.0": {}})
    assert project.ask({"a": "1.0.0"}).summary()[BURST] == ("1.6.0", 1)
    assert "1.8.8 is not published" in project.warnings[0]


@pytest.mark.parametrize(
    ("strategy", "asked", "chosen"),
    [
        ("lowest", "1.0.0", "1.0.0"),
        ("highestPatch", "1.0.0", "1.0.2"),
        ("highestMinor", "1.0.0", "1.3.0"),
        ("highestMinor", "0.1.0", "0.1.5"),
        ("highest", "1.0.0", "2.0.0"),
        ("highest", "3.0.0-pre.1", "3.0.0-pre.2"),
    ],
)
def test_a_strategy_moves_indirect_versions_only(project, server, strategy, asked, chosen):
    published = "0.1.0 0.1.5 0.2.0 1.0.0 1.0.2 1.3.0 2.0.0 3.0.0-pre.1 3.0.0-pre.2"
    server.publish({f"b {version}": {} for version in published.split()})
    server.publish({"a 1.0.0": {"b": asked}, "a 1.0.1": {}})
    project.ask({"a": "1.0.0"}, resolutionStrategy=strategy)
    assert project.summary() == {"a": ("1.0.0", 0), "b": (chosen, 1)}


def test_a_locked_version_sticks_until_an_upgrade(project, server):
    server.publish({"a 1.0.0": {"b": "1.0.0"}, "b 1.0.0": {}, "b 1.0.1": {}, "c 1.0.0": {}})
    project.ask({"a": "1.0.0"}, resolutionStrategy="highestPatch").resolve()
    server.publish({"b 1.0.2": {}})
    project.ask({"a": "1.0.0", "c": "1.0.0"}, resolutionStrategy="highestPatch")
    assert project.summary()["b"] == ("1.0.1", 1)
    assert project.summary(upgrade=True)["b"] == ("1.0.2", 1)
    assert project.ask({"a": "1.0.0"}).summary()["b"] == ("1.0.0", 1)


def test_a_pin_holds_against_a_higher_request(project, server):
    server.publish({"a 1.0.0": {"b": "2.0.0"}, "b 1.0.0": {}, "b 2.0.0": {}})
    project.ask({"a": "1.0.0", "b": "1.0.0"}, pinnedPackages=["b"])
    assert project.summary()["b"] == ("1.0.0", 0)
    assert project.warnings == ["b is pinned at 1.0.0, though a asks for 2.0.0"]
    with pytest.raises(InputError, match="pinned but is not among"):
        project.ask({"a": "1.0.0"}, pinnedPackages=["b"]).resolve()


def test_a_built_in_has_the_editors_version_unless_a_registry_overrides_it(project, server):
    server.publish({"com.unity.ugui 9.0.0": {}})
    scoped = {"name": "Acme", "url": server.url, "scopes": ["com.unity.ugui"]}
    project.ask({"com.unity.ugui": "9.0.0"}, scopedRegistries=[scoped])
    assert project.summary() == {
        "com.unity.ugui": ("1.0.0", 0),
        "com.unity.modules.imgui": ("1.0.0", 1),
        "com.unity.modules.ui": ("1.0.0", 1),
    }
    project.ask({"com.unity.ugui": "9.0.0"}, scopedRegistries=[scoped | {"overrideBuiltIns": True}])
    assert project.summary() == {"com.unity.ugui": ("9.0.0", 0)}


def test_the_closest_dotted_scope_wins_then_the_top_level_registry(project, server):
    names = ["com.acme.kit", "com.acme.tools.saw", "com.acmeish"]
    server.publish({f"{name} 1.0.0": {} for name in names})
    scoped = [
        {"name": "Wide", "url": f"{server.url}/wide/", "scopes": ["com.acme"]},
        {"name": "Narrow", "url": f"{server.url}/narrow", "scopes": ["com.acme.tools"]},
    ]
    project.ask(
        dict.fromkeys(names, "1.0.0"), scopedRegistries=scoped, registry=f"{server.url}/top"
    )
    project.resolve(mirrors={})
    homes = dict(zip(names, ["wide", "narrow", "top"], strict=True))
    assert {n: e["url"] for n, e in project.entries.items()} == {
        name: f"{server.url}/{home}" for name, home in homes.items()
    }
    assert {path for path, _ in server.requests} == {f"/{h}/{n}" for n, h in homes.items()}


def test_a_chinese_editor_has_its_own_registry(project, server):
    server.publish({"a 1.0.0": {}})
    project.editor("2021.3.4f1c1")
    project.ask({"a": "1.0.0"}).resolve()
    assert project.entries["a"]["url"] == "https://packages.unity.cn"


def install_editor(folder):
    manager = folder / "Editor/Data/Resources/PackageManager"
    write(manager / "Editor/manifest.json", {"packages": {BURST: {"minimumVersion": "1.7.0"}}})
    feature = package_json("com.unity.feature.fast", "1.0.2", {BURST: "1.6.0"})
    write(manager / "BuiltInPackages/com.unity.feature.fast/package.json", feature)


@pytest.mark.parametrize("named", [False, True])
def test_an_installed_editor_outranks_the_lock(project, server, tmp_path, monkeypatch, named):
    folder = tmp_path / ("elsewhere" if named else "user/Unity/Hub/Editor/2022.3.10f1")
    install_editor(folder)
    monkeypatch.setenv("REGISTRY_UNITY_EDITOR", str(folder) if named else "")
    server.publish({f"{BURST} 1.7.0": {}})
    project.ask({"com.unity.feature.fast": "1.0.0"}).locked(
        {
            "com.unity.feature.fast": entry("1.0.0", 0, "builtin", {BURST: "1.6.0"}),
            BURST: entry("1.8.0", 1),
        }
    )
    assert project.summary() == {BURST: ("1.7.0", 1), "com.unity.feature.fast": ("1.0.2", 0)}


def test_a_feature_set_asks_for_the_installed_editors_default_versions(project, tmp_path):
    feature, audio = "com.unity.feature.fast", "com.unity.modules.audio"
    manager = tmp_path / "user/Unity/Hub/Editor/2022.3.10f1/Editor/Data/Resources/PackageManager"
    rows = {BURST: {"minimumVersion": "1.7.0", "version": "1.8.8"}}
    write(manager / "Editor/manifest.json", {"packages": rows})
    for name, needs in ((feature, {BURST: "default", audio: "default"}), (audio, {})):
        write(manager / "BuiltInPackages" / name / "package.json", package_json(name, needs=needs))
    project.ask({feature: "1.0.0"}).locked(
        {
            feature: entry("1.0.0", 0, "builtin", {BURST: "1.8.8", audio: "1.0.0"}),
            BURST: entry("1.8.8", 1),
            audio: entry("1.0.0", 1, "builtin"),
        }
    )
    assert project.resolve(check=True) == ()


def test_the_lock_outranks_the_table(project, server):
    server.publish({"b 1.0.0": {}})
    project.locked({"a": entry("1.0.0", needs={BURST: "1.6.0"}), BURST: entry("1.8.1", 1)})
    assert project.ask({"a": "1.0.0", "b": "1.0.0"}).summary()[BURST] == ("1.8.1", 1)
    assert project.warnings == []


@pytest.mark.parametrize("editor", ["2022.3.9f1", "2022.3.999f1", "2022.4.0f1", None])
def test_an_unknown_editor_is_a_guess_and_says_so(project, server, editor):
    server.publish({"a 1.0.0": {MATHS: "1.2.1"}, f"{MATHS} 1.2.6": {}, f"{MATHS} 1.2.1": {}})
    project.editor(editor)
    if editor is None:
        (project.root / "ProjectSettings/ProjectVersion.txt").unlink()
    project.ask({"a": "1.0.0", "com.unity.modules.wind": "1.0.0"}).resolve()
    assert project.entries["com.unity.modules.wind"] == entry("1.0.0", 0, "builtin")
    assert editor is None or project.entries[MATHS]["version"] == "1.2.6"
    assert "guessed" in project.warnings[0]
    assert MATHS in project.warnings[0]


def test_an_upgrade_rewrites_a_lock_from_another_editor(project):
    project.ask({"com.unity.ugui": "2.0.0"}).locked(
        {"com.unity.ugui": entry("2.0.0", 0, "builtin")}
    )
    assert project.resolve() == ()
    assert "not written by Unity 2022.3.10f1" in project.warnings[0]
    assert project.summary(upgrade=True)["com.unity.ugui"] == ("1.0.0", 0)


@pytest.mark.parametrize(
    ("editor", "builtin"),
    [("2021.3.29f1", "com.unity.feature.2d"), ("2022.3.9f1", "com.unity.ugui")],
)
def test_a_guess_about_the_editor_changes_no_lock(project, server, editor, builtin):
    server.publish({f"{BURST} 1.8.99": {}, "b 1.0.0": {}})
    project.editor(editor)
    locked = {builtin: entry("2.0.0", 0, "builtin", {BURST: "1.6.0"}), BURST: entry("1.8.99", 1)}
    project.ask({builtin: "2.0.0"}).locked(locked)
    assert project.resolve(upgrade=True) == ()
    assert project.ask({builtin: "2.0.0", "b": "1.0.0"}).resolve() == ("+ b 1.0.0",)


def test_a_guess_that_a_package_is_built_in_does_not_make_a_lock_stale(project):
    name, url = "com.unity.ext.nunit", "https://upm.example.com"
    project.editor("6000.2.3f1")
    project.ask({name: "2.0.5"}, registry=url).locked({name: entry("2.0.5", url=url)})
    assert project.resolve(check=True) == ()


def test_the_editors_own_cycle_is_no_error(project, server):
    project.editor("2023.2.20f1")
    server.publish({f"{MATHS} 1.2.6": {}})
    core, light = "com.unity.render-pipelines.core", "com.unity.rendering.light-transport"
    project.locked(
        {
            core: entry("16.0.6", 0, "builtin", {light: "1.0.1"}),
            light: entry("1.0.1", 1, "builtin", {core: "16.0.6"}),
        }
    )
    assert project.ask({core: "16.0.6", MATHS: "1.2.6"}).summary()[light] == ("1.0.1", 1)


def test_a_package_may_ask_for_a_url_only_if_the_project_supplies_it(project):
    url = "https://git.example.com/b.git"
    project.ask({}).embed("a", {"b": url})
    with pytest.raises(ConflictError, match=f"plain versions(?s:.*)a asks for b {url}"):
        project.resolve()
    project.embed("b")
    assert project.summary() == {"a": ("file:a", 0), "b": ("file:b", 0)}
    assert project.entries["a"]["dependencies"] == {"b": url}


NAMES = ["a", "b", "c", BURST, MATHS]
VERSIONS = ["1.0.0", "1.2.6", "1.8.8", "2.0.0"]


def requests(names):
    return st.fixed_dictionaries({}, optional=dict.fromkeys(names, st.sampled_from(VERSIONS)))


UNIVERSES = st.fixed_dictionaries(
    {f"{n} {v}": requests(NAMES[i + 1 :]) for i, n in enumerate(NAMES) for v in VERSIONS}
)


@given(UNIVERSES, requests(NAMES), requests(NAMES))
def test_any_lock_is_closed_satisfied_and_stable(project, monkeypatch, universe, first, second):
    def fetch(self, client, registry, name):
        return {v: {"dependencies": universe[f"{name} {v}"]} for v in VERSIONS}

    monkeypatch.setattr("registry.packages.unity.registries.Registries._fetch", fetch)
    project.lock.unlink(missing_ok=True)
    for manifest in (first, second):
        chosen = {name: version for name, (version, _) in project.ask(manifest).summary().items()}
        asked = [manifest, *(universe[f"{name} {version}"] for name, version in chosen.items())]
        assert set(chosen) == set().union(*asked)
        assert all(chosen[name] >= version for each in asked for name, version in each.items())
        for name in chosen.keys() - {BURST, MATHS}:
            assert chosen[name] == max(each.get(name, "") for each in asked)
