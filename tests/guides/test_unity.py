import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.helpers.guides import ROOT, run_guide


@pytest.fixture
def mirror():
    """What the guide's `python -m http.server` serves, on a port that is free."""
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "examples/unity/mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.releases
def test_the_guide_runs_as_written(tmp_path, scripts, mirror):
    env = {
        "REGISTRY_MIRROR": f"https://packages.unity.com={mirror}",
        "REGISTRY_HOME": str(tmp_path / "home"),
        "HOME": str(tmp_path / "user"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        **{f"GIT_{who}_NAME": "Reader" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "reader@example.com" for who in ("AUTHOR", "COMMITTER")},
    }
    run_guide("unity.md", tmp_path / "clone", scripts, env)
