"""``diff`` against git, and commands that are run from inside a project."""

import pytest

from registry.errors import ConflictError, InputError
from registry.packages.auditing import audit
from registry.packages.diffing import diff
from registry.packages.explaining import why
from registry.packages.projects import nearest_project
from tests.helpers.cli import registry
from tests.helpers.unity import Project, Repository, entry, write

LOCK = "Packages/packages-lock.json"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A project in a subfolder, with `a` at 1.0.0, then at 2.0.0, and on disk at 3.0.0."""
    repository = Repository(tmp_path / "repository")
    repository.commit({"README": "No project yet"})
    repository.project = project = Project(repository.path / "Game")
    for major in "123":
        project.ask({"a": f"{major}.0.0"}).locked({"a": entry(f"{major}.0.0")})
        if major < "3":
            repository.commit({})
    (project.root / "Assets/Agents").mkdir(parents=True)
    monkeypatch.chdir(project.root)
    return repository


def majors(*places):
    return "".join(c.old[0] + c.new[0] for group in diff(*places) for c in group.changes)


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ((), "23"),
        (("HEAD~",), "13"),
        (("HEAD~", "main"), "12"),
        ((".", "HEAD"), "32"),
        ((".",), "23"),
        ((LOCK,), "23"),
        ((f"HEAD~:Game/{LOCK}", LOCK), "13"),
        ((f"HEAD:./{LOCK}",), "23"),
        (("HEAD~:Game",), "13"),
    ],
)
def test_a_revision_stands_for_the_projects_locks(repository, places, expected):
    assert majors(*places) == expected


def test_diff_from_above_and_below_the_project(repository, monkeypatch):
    assert "a: 2.0.0 -> 3.0.0" in registry("diff", cwd="Assets/Agents").stdout
    monkeypatch.chdir("Packages")
    assert majors() == "23"
    monkeypatch.chdir(repository.path)
    assert (majors("Game"), majors("HEAD~", "Game")) == ("23", "13")


def test_a_lock_that_was_committed_as_windows_saves_it(repository):
    lock = repository.project.lock
    lock.write_bytes(lock.read_text().replace("\n", "\r\n").encode("utf-16"))
    repository.commit({})
    assert majors("HEAD~", "HEAD") == "23"


def test_what_git_cannot_give(repository, tmp_path):
    for name in ("mian", "--output=x", "HEAD:nothing"):
        with pytest.raises(InputError, match=f"{name}: no such file, folder or git revision"):
            diff(name)
    with pytest.raises(InputError, match="git has no lock at HEAD~2"):
        diff("HEAD~2")
    repository.commit({f"Game/{LOCK}": "{\n<<<<<<< HEAD\n"})
    with pytest.raises(ConflictError, match=f"HEAD:{LOCK}:2: an unresolved merge"):
        diff("HEAD", "HEAD~")
    outside = Project(tmp_path / "outside").ask({}).locked({})
    with pytest.raises(InputError, match=r"HEAD: .* not a git repository"):
        diff(outside.root)


def test_why_and_audit_look_upwards(repository):
    assert why("a", "Assets/Agents")[0].version == "3.0.0"
    repository.project.ask({"a": "4.0.0"})
    result = registry("audit", cwd="Assets/Agents")
    assert (result.returncode, result.stdout.partition(":")[0]) == (1, f"../../{LOCK}")


def test_nothing_above_the_repository_counts(repository, tmp_path):
    write(tmp_path / "registry.toml", "")
    (empty := repository.path / "docs").mkdir()
    assert nearest_project(empty) is None
    with pytest.raises(InputError, match="there is no manifest"):
        audit(empty)
