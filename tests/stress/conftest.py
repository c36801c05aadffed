import pytest

from tests.helpers.unity import Project, Repository, package_json, serving


@pytest.fixture
def game(tmp_path, monkeypatch):
    """A Unity project with packages from a registry and from git, and no lock."""
    for name in ("UPM_USER_CONFIG_FILE", "UPM_GLOBAL_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none.toml"))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    repository = Repository(tmp_path / "kit.git")
    commit = repository.commit({"package.json": package_json("kit", needs={"com.x.c": "1.0.0"})})
    with serving() as server:
        server.publish({"com.x.a 1.0.0": {"com.x.b": "1.0.0"}, "com.x.b 1.0.0": {}})
        server.publish({"com.x.c 1.0.0": {}})
        monkeypatch.setenv("REGISTRY_MIRROR", f"https://packages.unity.com={server.url}")
        project = Project(tmp_path / "game", server.url)
        project.server = server
        yield project.ask({"com.x.a": "1.0.0", "kit": f"{repository.url}#{commit}"})
