import pytest

from tests.helpers.plugins import plugin_installer


@pytest.fixture
def install(tmp_path, monkeypatch):
    with plugin_installer(tmp_path / "site", monkeypatch) as installer:
        yield installer
