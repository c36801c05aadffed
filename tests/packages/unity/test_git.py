import json
import shutil

import pytest

from registry.errors import ConflictError, InputError, UnavailableError
from registry.packages.auditing import audit
from tests.helpers.cli import registry
from tests.helpers.unity import Project, Repository, entry, package_json, write

AUDIO = "com.unity.modules.audio"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "kit.git")


def test_paths_and_revisions(project, repository):
    first = repository.commit({"src/Kit/package.json": package_json("kit", needs={AUDIO: "1.0.0"})})
    repository.git("tag", "--annotate", "v1", "-m", "One")
    repository.git("branch", "release/1")
    second = repository.commit({"src/Kit/package.json": package_json("kit")})
    repository.git("config", "uploadpack.allowFilter", "true")
    for revision in ("", "#v1", "#release/1", f"#{first}", f"#{first[:9]}"):
        text = f"git+{repository.url}?path=/src/Kit{revision}"
        project.ask({"kit": text}).summary()
        needs, commit = ({AUDIO: "1.0.0"}, first) if revision else ({}, second)
        assert project.entries["kit"] == entry(text, 0, "git", needs, hash=commit)


def test_a_hash_sticks_until_an_upgrade(project, repository):
    first = repository.commit({"package.json": package_json("kit")})
    project.ask({"kit": repository.url}).resolve()
    second = repository.commit({})
    project.ask({"kit": repository.url, AUDIO: "1.0.0"}).resolve()
    assert project.entries["kit"]["hash"] == first
    assert project.resolve(upgrade=True) == (f"~ kit: hash {first} -> {second}",)


def test_a_git_hooks_variables_do_not_lead_into_the_users_repository(
    project, repository, monkeypatch
):
    commit = repository.commit({"package.json": package_json("kit")})
    monkeypatch.setenv("GIT_DIR", str(project.root / "theirs"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(project.root / "theirs"))
    project.ask({"kit": repository.url}).resolve()
    assert project.entries["kit"]["hash"] == commit
    assert not (project.root / "theirs").exists()


def test_a_token_in_the_url_is_never_locked(project, repository, monkeypatch):
    commit = repository.commit({"package.json": package_json("kit")})
    url = "https://ci:sesame@git.example.com/kit.git"
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{repository.url}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", url)
    project.ask({"kit": url}).summary()
    wanted = {"kit": entry("https://git.example.com/kit.git", 0, "git", hash=commit)}
    assert project.entries == wanted
    project.lock.unlink()
    project.resolve(offline=True)
    assert project.entries == wanted


def test_a_merge_keeps_the_hashes_that_both_sides_agree_on(project, repository):
    files = {f"{name}/package.json": package_json(name) for name in ("agreed", "disputed")}
    old, other, newest = repository.commit(files), repository.commit({}), repository.commit({})
    asked = {name: f"{repository.url}?path={name}" for name in ("agreed", "disputed")}
    entries = {name: entry(text, 0, "git", hash=old) for name, text in asked.items()}
    head, line, tail = json.dumps({"dependencies": entries}, indent=2).rpartition(
        f'      "hash": "{old}"\n'
    )
    theirs = line.replace(old, other)
    conflict = f"<<<<<<< HEAD\n{line}||||||| base\n{line}=======\n{theirs}>>>>>>> topic\n"
    write(project.ask(asked).lock, (head + conflict + tail).replace("\n", "\r\n"))
    assert project.resolve(check=True) == ("a merge conflict at line 15",)
    project.summary()
    assert {n: e["hash"] for n, e in project.entries.items()} == {"agreed": old, "disputed": newest}


@pytest.mark.parametrize(
    ("suffix", "kind", "message"),
    [
        ("#nowhere", ConflictError, "has no revision nowhere"),
        ("#" + "1" * 40, ConflictError, "has no revision 1111"),
        ("?path=/empty", ConflictError, "has no empty/package.json"),
        ("?path=/broken", InputError, "broken/package.json:1: not JSON"),
        ("/absent.git", UnavailableError, "git cannot fetch"),
    ],
)
def test_failures_name_the_dependency(project, repository, suffix, kind, message):
    repository.commit({"package.json": package_json("kit"), "broken/package.json": "{"})
    before = project.ask({"kit": repository.url + suffix}).locked({}).lock.read_bytes()
    with pytest.raises(kind, match=f"(?s){message}.*the manifest asks for kit"):
        project.resolve()
    assert project.lock.read_bytes() == before


def test_a_git_server_that_hangs(project, server, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    monkeypatch.setenv("REGISTRY_GIT_TIMEOUT", "1")
    server.answer = lambda name: server.closing.wait() and None
    with pytest.raises(UnavailableError, match="within 1 s") as caught:
        project.ask({"kit": server.url.replace("//", "//ci:sesame@") + "/kit.git"}).resolve()
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--version.git", "dash"),
        ("-v", "dash"),
        ("git+--version:x.git", "dash"),
        ("ssh://-v/x.git", "dash"),
        ("git@-v:x.git", "dash"),
        ("file:///x.git#--version", "dash"),
        ("ext::x.git", "not an https"),
        ("file:///x.git#a:b", "not a branch"),
        ("file:///x.git#v1?path=/a", "must come before"),
        ("file:///x.git?path=/../a", "inside the repository"),
    ],
)
def test_a_malformed_url_never_reaches_git(project, monkeypatch, text, message):
    monkeypatch.setenv("PATH", "")
    before = project.ask({"kit": text}).locked({}).lock.read_bytes()
    with pytest.raises(InputError, match=f"manifest.json:3: kit: .*{message}"):
        project.resolve()
    assert project.lock.read_bytes() == before


@pytest.mark.parametrize("filters", ["true", "false"])
def test_an_online_audit_finds_a_commit_that_vanished(project, repository, filters):
    def unreachable(online):
        return [f for f in audit(project.root, online=online).findings if "unreach" in f.rule]

    repository.git("config", "uploadpack.allowFilter", filters)
    repository.commit({"package.json": package_json("kit")})
    project.ask({"kit": repository.url}).resolve()
    assert unreachable(online=True) == []
    repository.git("commit", "--amend", "-m", "Rewritten")
    assert unreachable(online=False) == []
    assert "on no branch or tag" in unreachable(online=True)[0].message


def test_an_online_audit_asks_whether_a_revision_is_a_branch(project, repository):
    repository.commit({"package.json": package_json("kit")})
    repository.git("tag", "stable")
    repository.git("branch", "1.0.0")
    for revision, rules in {"stable": [], "1.0.0": ["floating-git"]}.items():
        project.ask({"kit": f"{repository.url}#{revision}"}).resolve()
        findings = audit(project.root, online=True, ignore=["absolute-path"]).findings
        assert [finding.rule for finding in findings] == rules


def test_an_online_audit_that_gets_no_answer_neither_passes_nor_fails(project, repository):
    commit = repository.commit({"package.json": package_json("kit")})
    project.ask({"kit": f"{repository.url}#{commit}"}).resolve()
    command = "audit", "--online", "--ignore=absolute-path", str(project.root)
    assert registry(*command).returncode == 0
    repository.path.rename(repository.path.with_name("moved"))
    run = registry(*command)
    assert (run.returncode, "kit could not be checked" in run.stdout) == (3, True)


def test_a_lock_must_have_the_commit_that_the_manifest_names(project, repository):
    old, new = repository.commit({"package.json": package_json("kit")}), repository.commit({})
    text = f"{repository.url}#{new}"
    project.ask({"kit": text}).locked({"kit": entry(text, 0, "git", hash=old)})
    assert project.resolve(check=True) == ("the lock has another commit than the manifest for kit",)
    project.summary()
    assert project.entries["kit"]["hash"] == new


@pytest.mark.parametrize("excuse", [None, "ignored", "sparse"])
def test_git_tells_a_deleted_embedded_package_from_one_left_out(repository, excuse):
    project = Project(repository.path / "game").ask({})
    project.embed("a")
    project.resolve()
    repository.commit({".gitignore": "game/Packages/a/\n"} if excuse == "ignored" else {})
    if excuse == "sparse":
        repository.git("update-index", "--skip-worktree", "game/Packages/a/package.json")
    shutil.rmtree(project.packages / "a")
    reasons = () if excuse else ("nothing asks for a, which the lock has",)
    assert project.resolve(check=True) == reasons


def test_git_never_opens_a_sign_in_window(project, repository, tmp_path, monkeypatch):
    repository.commit({"package.json": package_json("kit")})
    monkeypatch.setenv("GIT_TRACE2", str(tmp_path / "trace"))
    monkeypatch.setenv("GIT_TRACE2_ENV_VARS", "GCM_INTERACTIVE")
    project.ask({"kit": repository.url}).resolve()
    assert "GCM_INTERACTIVE=never" in (tmp_path / "trace").read_text()
