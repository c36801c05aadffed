import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves bytes as a demo file."""

    def save(data):
        path = tmp_path / "test.demo"
        path.write_bytes(data)
        return path

    return save
