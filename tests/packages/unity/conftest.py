import pytest

from tests.helpers.unity import Project, serving


@pytest.fixture(autouse=True)
def no_unity_here(tmp_path, monkeypatch):
    """Neither this machine's Editors nor its credentials count, and git stays on this machine."""
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path / "user")
    monkeypatch.delenv("REGISTRY_UNITY_EDITOR", raising=False)
    monkeypatch.setenv("UPM_USER_CONFIG_FILE", str(tmp_path / "user.toml"))
    monkeypatch.setenv("UPM_GLOBAL_CONFIG_FILE", str(tmp_path / "global.toml"))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")


@pytest.fixture
def server():
    with serving() as registry:
        yield registry


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path / "game", server.url)
