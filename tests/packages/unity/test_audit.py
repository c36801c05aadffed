import json
from pathlib import Path

import pytest

from registry import locked_unity_versions, manifests
from registry.packages.auditing import audit
from registry.packages.unity.audit_package import tarball_findings
from tests.helpers.unity import entry, package_json, tarball, write

EXAMPLE = Path(manifests.__file__).with_name("unity-example")
GIT = "https://git.example.com/kit.git"
COMMIT = "3f" * 20
AGENTS, BARRACUDA, SENTIS = (f"com.unity.{n}" for n in ("ml-agents", "barracuda", "sentis"))


def found(project, **options):
    findings = audit(project.root, **options).findings
    return [(f.rule, f.severity, f.line) for f in findings if f.rule != "missing-lock"]


def scoped(url, *scopes):
    return {"name": "Acme", "url": url, "scopes": list(scopes)}


def test_the_example_is_sound_and_names_its_inference_package():
    assert audit(EXAMPLE).findings == []
    lock, versions = locked_unity_versions(EXAMPLE / "Packages/com.example.arena")
    assert lock == EXAMPLE.resolve() / "Packages/packages-lock.json"
    assert versions == {AGENTS: "3.0.0", SENTIS: "2.1.0"}
    assert locked_unity_versions(EXAMPLE.parent) is None


@pytest.mark.parametrize(
    ("text", "rule", "severity"),
    [
        ("^1.2.6", "version-range", "error"),
        ("1.x", "version-range", "error"),
        ("latest", "invalid-version", "error"),
        (7, "invalid-field", "error"),
        ("file:C:\\dev\\kit", "absolute-path", "error"),
        ("file:/home/dev/kit", "absolute-path", "error"),
        ("file:../kit", "missing-path", "warning"),
        (GIT, "floating-git", "warning"),
        (f"{GIT}#main", "floating-git", "warning"),
        ("http://git.example.com/kit.git#v1", "insecure-url", "warning"),
        ("https://example.com/kit.tgz", "invalid-git-url", "error"),
        ("https://example.com/acme/kit#v1", "invalid-git-url", "error"),
        ("https://example.com/kit.git/tree/main?path=/a.git", "invalid-git-url", "error"),
        ("ssh://git@example.com/kit#v1", "invalid-git-url", "error"),
        ("git+git://example.com/kit.git#v1", "invalid-git-url", "error"),
    ],
)
def test_a_faulty_dependency(project, text, rule, severity):
    assert found(project.ask({"kit": text})) == [(rule, severity, 3)]


@pytest.mark.parametrize(
    "text",
    [
        "1.0.0-pre.1+7",
        f"{GIT}?path=/a#v1",
        "git@example.com:a/b.git#1.0.0",
        "git@example.com:a/b#1.0.0",
        "git+ssh://git@example.com/b#1.0.0",
        "git+https://example.com/_git/b#1.0.0",
    ],
)
def test_a_sound_dependency(project, text):
    assert found(project.ask({"kit": text})) == []


@pytest.mark.parametrize(
    ("registries", "rule", "severity", "line"),
    [
        ([scoped("https://a.example")], "empty-scopes", "error", 9),
        ([scoped("https://a.example", "com.acme.*")], "invalid-scope", "error", 10),
        ([scoped("a.example", "com.acme")], "invalid-field", "error", 8),
        ([scoped("https://a.example", "com")], "scope-captures-unity", "warning", 10),
        ([scoped("https://a.example", "com.unity.burst")], "scope-captures-unity", "warning", 10),
        ([scoped("https://a.example", "org")], "broad-scope", "warning", 10),
        ([scoped("https://upm.corp.example", "com.acme")], "internal-registry", "error", 8),
        ([scoped("https://192.168.1.5", "com.unused")], "internal-registry", "warning", 8),
        ([scoped("http://a.example", "com.acme")], "insecure-url", "warning", 8),
        (
            [scoped("https://staging-packages.unity.com", "com.acme")],
            "retired-registry",
            "error",
            8,
        ),
        (
            [scoped(f"https://{h}.example", "com.acme") for h in "ab"],
            "duplicate-scope",
            "warning",
            17,
        ),
        (
            [
                scoped("https://package.openupm.com", "com.acme"),
                scoped("https://a.example", "com.acme.x"),
            ],
            "broad-scope",
            "warning",
            10,
        ),
    ],
)
def test_a_faulty_scoped_registry(project, registries, rule, severity, line):
    project.ask({"com.acme.kit": "1.0.0"}, scopedRegistries=registries)
    assert found(project) == [(rule, severity, line)]


@pytest.mark.parametrize(
    ("fields", "rule", "severity"),
    [
        ({"registry": "https://a.example"}, "registry-override", "warning"),
        ({"resolutionStrategy": "newest"}, "invalid-field", "error"),
        ({"scopedRegistry": []}, "unknown-field", "warning"),
        ({"scopedRegistries": {}}, "invalid-field", "error"),
    ],
)
def test_a_faulty_manifest_field(project, fields, rule, severity):
    assert found(project.ask({}, **fields)) == [(rule, severity, 3)]


@pytest.mark.parametrize(
    ("fields", "rule", "severity", "line"),
    [
        ({"name": "com.Acme.Kit"}, "invalid-name", "error", 2),
        ({"version": "1.0"}, "invalid-version", "error", 3),
        ({"dependencies": {"b": ">=1.0.0"}}, "version-range", "error", 5),
        ({"dependencies": {"b": GIT}}, "url-in-package", "error", 5),
        ({"unity": "2022.3.10"}, "invalid-unity-version", "error", 5),
        ({"unityRelease": "10"}, "invalid-unity-version", "error", 5),
        ({"resolutionStrategy": "highest"}, "misplaced-field", "warning", 5),
    ],
)
def test_a_faulty_package(project, fields, rule, severity, line):
    content = package_json("com.acme.kit") | fields
    write(project.root / "kit/package.json", content)
    assert found(project) == [(rule, severity, line)]
    packed = tarball(project.root / "kit.tgz", {"package/package.json": content})
    assert [finding.rule for finding in tarball_findings(packed)] == [rule]


def test_a_package_may_ask_for_a_url_that_its_project_supplies(project):
    project.ask({"b": f"{GIT}#v1"}).embed("a", {"b": GIT})
    assert found(project) == []


def test_faults_between_packages_and_their_project(project):
    write(project.root / "kit/PACKAGE.json", package_json("other", unity="6000.0"))
    write(project.root / "bad.tgz", "Not a tarball")
    project.ask({"kit": "file:../kit", "bad": "file:../bad.tgz"}).embed("a")
    project.embed("a", folder="copy")
    assert {rule for rule, _, _ in found(project)} == {
        "file-name-case",
        "name-mismatch",
        "editor-too-old",
        "invalid-tarball",
        "duplicate-package",
    }


def test_what_is_not_unitys_and_what_is_generated_are_skipped(project):
    for path in ("Library/PackageCache/x", "Temp", "node_modules/x", ".git/x"):
        write(project.root / path / "package.json", '{"name": "com.acme.x",}')
    write(project.root / "web/package.json", package_json("site", needs={"left-pad": "^1.0.0"}))
    write(project.root / "web/manifest.json", "Not Unity's")
    assert audit(project.ask({}).locked({}).root).findings == []


def test_one_run_reports_everything_though_files_do_not_parse(project):
    internal = "https://upm.internal.example"
    project.ask({"a": "1.0.0", "b": "2.0.0"}, registry=internal)
    write(project.manifest, project.manifest.read_text().replace('"1.0.0",', '"1.0.0"'))
    project.locked(
        {
            "a": entry("1.0.0", needs={"c": "1.0.0-preview"}, url=internal),
            "b": entry("1.0.0", url=internal),
            "c": entry("1.0.0-preview", 1, url=internal),
        }
    )
    write(project.root / "kit/package.json", '{"name": "com.acme.kit"')
    (project.root / "ProjectSettings/ProjectVersion.txt").write_bytes(b"\xff")
    findings = audit(project.root).findings
    assert [(f.rule, f.file.split("/")[-1]) for f in findings] == [
        ("missing-comma", "manifest.json"),
        ("internal-registry", "manifest.json"),
        ("internal-registry", "packages-lock.json"),
        ("stale-lock", "packages-lock.json"),
        ("preview-package", "packages-lock.json"),
        ("invalid-unity-version", "ProjectVersion.txt"),
        ("invalid-json", "package.json"),
    ]
    assert findings[2].message.startswith("3 entries name an internal registry")
    assert findings[4].message.endswith("asked for by a")


@pytest.mark.parametrize(
    "url",
    [
        "https://ci:sesame@git.example.com/kit.git",
        "https://ci:ses/ame:sesame@git.example.com/kit.git",
        "git+https://ghp_sesame@git.example.com/kit.git#main",
        "https://git.example.com/kit.git?access_token=sesame&path=/a",
    ],
)
def test_credentials_are_found_and_never_echoed(project, url):
    project.ask({"kit": url}, registry=url).embed("a", {"b": url}, version=url)
    project.locked({"kit": entry(url, 0, "git", hash=COMMIT), "x": entry("1.0.0", url=url)})
    findings = audit(project.root).findings
    exposed = {f.file for f in findings if (f.rule, f.severity) == ("credentials-in-url", "error")}
    assert len(exposed) == 3
    assert "sesame" not in repr(findings)


@pytest.mark.parametrize(
    ("editor", "name", "locked", "severity"),
    [
        ("2022.3.10f1", "com.unity.ext.nunit", entry("2.0.5", 0, "builtin"), "error"),
        ("2022.3.10f1", "com.unity.ugui", entry("2.0.0", 0, "builtin"), "error"),
        # The table has these Editors' neighbours, and not them.
        ("6000.2.3f1", "com.unity.ext.nunit", entry("2.0.5"), "warning"),
        ("2022.3.9f1", "com.unity.ugui", entry("2.0.0", 0, "builtin"), "warning"),
        ("6000.0.44f1", "com.unity.ext.nunit", entry("2.0.5"), None),
        ("6000.2.0a1", "com.unity.ext.nunit", entry("2.0.5"), None),
        ("7000.0.0f1", "com.unity.ugui", entry("3.0.0", 0, "builtin"), None),
        # 2021.3.24 and 2022.2.1 both have 1.0.0, but the second is of another stream.
        ("2021.3.29f1", "com.unity.feature.2d", entry("2.0.0", 0, "builtin"), None),
    ],
)
def test_a_lock_from_another_editor(project, editor, name, locked, severity):
    project.editor(editor)
    project.ask({name: locked["version"]}).locked({name: locked})
    assert found(project) == [("editor-mismatch", severity, 3)] * bool(severity)


@pytest.mark.parametrize(
    ("editor", "asks", "has", "wanted"),
    [
        ("2022.3.10f1", {BARRACUDA: "2.0.0"}, {BARRACUDA: "2.0.0"}, []),
        ("2022.3.11f1", {SENTIS: "2.1.0"}, {SENTIS: "2.1.3"}, []),
        ("2022.3.10f1", {SENTIS: "2.1.0"}, {SENTIS: "2.1.0"}, [("editor-too-old", "error")]),
        (
            "2023.2.1f1",
            {SENTIS: "1.2.0-exp.2"},
            {SENTIS: "2.1.0"},
            [("inference-mismatch", "error")],
        ),
        (
            "2022.3.10f1",
            {BARRACUDA: "2.0.0"},
            {BARRACUDA: "3.0.0"},
            [("inference-mismatch", "warning")],
        ),
        (
            "2023.2.1f1",
            {BARRACUDA: "2.0.0"},
            {BARRACUDA: "2.0.0", SENTIS: "2.1.0"},
            [("inference-mismatch", "warning")],
        ),
    ],
)
def test_the_inference_package_must_fit(project, editor, asks, has, wanted):
    project.editor(editor)
    locked = {name: entry(version) for name, version in has.items()}
    project.ask({AGENTS: "2.0.1", **has}).locked({AGENTS: entry("2.0.1", needs=asks), **locked})
    assert [(rule, severity) for rule, severity, _ in found(project)] == wanted


def test_the_inference_package_is_judged_without_a_lock(project):
    project.editor("6000.0.23f1")
    project.ask({AGENTS: "3.0.0", BARRACUDA: "3.0.0"})
    assert found(project) == [("inference-mismatch", "warning", 4)]


def test_an_embedded_inference_package_has_the_version_in_its_folder(project):
    project.ask({}).embed(BARRACUDA, version="4.2.0-preview")
    project.resolve()
    assert locked_unity_versions(project.root)[1] == {BARRACUDA: "4.2.0-preview"}


def test_a_fix_changes_only_what_it_must(project):
    def manifest(mark, comma, extra, revision):
        lines = [
            "{",
            '\t"dependencies" : {',
            f'\t\t"é": 1{comma}  ',
            f'\t\t"kit":"{GIT}{revision}"{extra}',
            "\t} }",
        ]
        return (mark + "\r\n".join(lines)).replace('"é": 1', '"a": "file:../é"').encode()

    write(project.root / "é/package.json", package_json("a"))
    entries = {"a": entry("file:../é", 0, "local"), "kit": entry(GIT, 0, "git", hash=COMMIT)}
    lock = project.locked(entries).lock.read_text()
    project.manifest.write_bytes(manifest("\ufeff", "", ",", ""))
    result = audit(project.root, fix=True)
    assert (len(result.fixed), result.findings) == (4, [])
    assert project.manifest.read_bytes() == manifest("", ",", "", f"#{COMMIT}")
    assert project.lock.read_text() == lock.replace(GIT, f"{GIT}#{COMMIT}")
    assert project.resolve(check=True) == ()


@pytest.mark.parametrize(
    "content",
    [
        b'{"dependencies": {"a": "1.0.0", "a": "2.0.0"}}',
        b'{"dependencies": {"a": "1.0.0"\n"testables": []}',
        json.dumps({"dependencies": {"a": "^1.0.0", "kit": GIT}}).encode(),
        '{"dependencies": {},}'.encode("utf-16"),
    ],
)
def test_a_fix_leaves_alone_what_needs_a_decision(project, content):
    project.ask({}).manifest.write_bytes(content)
    assert audit(project.root, fix=True).fixed == []
    assert project.manifest.read_bytes() == content


@pytest.mark.parametrize(
    "revision", ["feature/ABC-12", "2.x", "refs/heads/v2", "4.3", "ros2-demo", "release/3.0.0"]
)
def test_a_branch_with_a_digit_floats_too(project, revision):
    assert found(project.ask({"kit": f"{GIT}#{revision}"})) == [("floating-git", "warning", 3)]


@pytest.mark.parametrize(
    "revision", ["upm/1.2.3", "v2.1", "release_21", "refs/tags/stable", "abc1234"]
)
def test_what_is_named_like_a_tag_or_a_commit_does_not(project, revision):
    assert found(project.ask({"kit": f"{GIT}#{revision}"})) == []


@pytest.mark.parametrize(
    ("place", "fields", "unitys"),
    [
        ("Assets/Web", {"name": "site", "scripts": {}}, False),
        ("app", {"name": "com.acme.app", "main": "index.js"}, False),
        ("Assets/Kit", {"name": "kit"}, True),
        ("Assets/Kit", {"name": "com.acme.kit", "devDependencies": {}}, True),
        ("kit", {"name": "kit", "unity": "2022.3", "scripts": {}}, True),
        ("src/library", {"name": "com.acme.kit"}, True),
        ("Assets/Library/Kit", {"name": "com.acme.kit"}, True),
        ("library/PackageCache/kit", {"name": "com.acme.kit"}, False),
    ],
)
def test_which_packages_are_audited(project, place, fields, unitys):
    file = write(
        project.root / place / "package.json", package_json("", needs={"b": "^1"}) | fields
    )
    if "Assets" in place:
        write(file.with_suffix(".json.meta"), "guid: 1")
    assert found(project.ask({}).locked({})) == [("version-range", "error", 5)] * unitys


@pytest.mark.parametrize(("name", "unitys"), [("site", False), ("com.acme.kit", True)])
def test_a_legacy_encoding_is_a_fault_only_in_unitys_packages(project, name, unitys):
    text = f'{{"name": "{name}", "author": "Ren\xe9"}}'
    write(project.root / "kit/package.json", "").write_bytes(text.encode("latin-1"))
    assert found(project) == [("unreadable-file", "error", 1)] * unitys


def test_packages_that_the_walk_cannot_reach_are_reported_but_not_edited(project, tmp_path):
    text = '{"name": "a",\n"version": "1.0.0",}'
    linked = write(tmp_path / "a/package.json", text)
    write(tmp_path / "b/package.json", package_json("b", needs={"x": "^1.0.0"}))
    tarball(project.root / "c.tgz", {"package/package.json": package_json("c", needs={"x": GIT})})
    project.ask({"b": "file:../../b", "c": "file:../c.tgz"})
    (project.packages / "a").symlink_to(linked.parent)
    assert found(project, fix=True) == [
        ("trailing-comma", "error", 2),
        ("version-range", "error", 3),
        ("url-in-package", "error", 4),
    ]
    assert linked.read_text() == text


def test_a_faulty_line_does_not_hide_that_another_was_edited(project):
    entries = {
        "a": entry("1.0.0", needs={"c": "2.0.0"}),
        "b": entry("1.0.0"),
        "c": entry("2.0.0", 1),
    }
    project.ask({"a": "^1.0.0", "b": "2.0.0", "c": "1.0.0"}).locked(entries)
    assert [f.message for f in audit(project.root, ignore=["version-range"]).findings] == [
        "the manifest asks for b 2.0.0 and the lock has 1.0.0"
    ]


def test_a_conflict_in_the_editor_version(project):
    project.editor("2022.3.9f1\n<<<<<<< HEAD\nm_EditorVersionWithRevision: 2022.3.9f1")
    assert found(project.ask({})) == [("merge-conflict", "error", 2)]


def test_an_override_of_a_built_in_contradicts_no_editor(project):
    name = "com.unity.ext.nunit"
    registry = scoped("https://packages.unity.com", name) | {"overrideBuiltIns": True}
    project.editor("6000.2.3f1")
    project.ask({name: "2.0.3"}, scopedRegistries=[registry]).locked({name: entry("2.0.3")})
    assert found(project) == []


@pytest.mark.parametrize("pinned", [[], [SENTIS]])
def test_an_inference_package_that_resolving_will_raise_is_no_misfit(project, pinned):
    project.editor("6000.0.23f1")
    project.ask({AGENTS: "3.0.0", SENTIS: "1.2.0-exp.2"}, pinnedPackages=pinned)
    assert found(project) == [("inference-mismatch", "error", 4)] * len(pinned)


@pytest.mark.parametrize("path", ["loop", "x" * 300 + ".tgz"], ids=["loop", "long"])
def test_a_path_that_the_system_refuses_is_missing(project, path):
    (project.root / "loop").symlink_to("loop")
    (project.root / "package.json").symlink_to("package.json")
    assert found(project.ask({"a": f"file:../{path}"})) == [("missing-path", "warning", 3)]


def test_a_fix_never_edits_an_excluded_file(project):
    write(project.root / "registry.toml", '[audit]\nexclude = ["Packages/packages-lock.json"]\n')
    project.ask({"kit": GIT}).locked(
        {"kit": entry(GIT, 0, "git", hash=COMMIT), "x": entry("1.0.0")}
    )
    before = project.manifest.read_bytes(), project.lock.read_bytes()
    assert found(project, fix=True) == [("floating-git", "warning", 3)]
    assert (project.manifest.read_bytes(), project.lock.read_bytes()) == before


def test_a_manifest_that_nests_too_deep_is_refused_and_not_edited(project):
    write(project.manifest, f'{{"x": {"[" * 70}{"]" * 70}, "dependencies": {{"kit": "{GIT}"}}}}')
    project.locked({"kit": entry(GIT, 0, "git", hash=COMMIT)})
    assert found(project, fix=True) == [("invalid-json", "error", 1)]
