import pytest

from tests.helpers.guides import run_guide


@pytest.mark.releases
def test_the_guide_runs_as_written(tmp_path, scripts):
    run_guide("plugin.md", tmp_path, scripts)
