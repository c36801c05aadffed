import pytest

from tests.helpers.guides import run_guide
from tests.helpers.index import forget_extra_indexes


@pytest.mark.releases
def test_the_guide_runs_as_written(tmp_path, scripts, monkeypatch):
    forget_extra_indexes(monkeypatch, tmp_path)
    run_guide("upgrade.md", tmp_path, scripts)
