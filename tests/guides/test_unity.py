import os

import pytest

from tests.helpers.guides import run_guide


@pytest.mark.releases
def test_the_guide_runs_as_written(tmp_path, scripts):
    env = {
        "REGISTRY_HOME": str(tmp_path / "home"),
        "HOME": str(tmp_path / "user"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        **{f"GIT_{who}_NAME": "Reader" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "reader@example.com" for who in ("AUTHOR", "COMMITTER")},
    }
    run_guide("unity.md", tmp_path / "clone", scripts, env)
