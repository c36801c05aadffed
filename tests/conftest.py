import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Telemetry off, before any test imports a backend.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", CI="true")

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--brief", action="store_true", help="no thorough tests, and fewer kills")


def pytest_runtest_setup(item):
    if item.config.getoption("brief") and item.get_closest_marker("thorough"):
        pytest.skip("left out by --brief")


@pytest.fixture(autouse=True)
def home(request, tmp_path_factory, monkeypatch):
    """An empty REGISTRY_HOME. Tests of real releases share one, to build each release once."""
    if any(map(request.node.get_closest_marker, ("releases", "corpus", "models"))):
        folder = Path(os.environ.get("REGISTRY_HOME") or tmp_path_factory.getbasetemp() / "shared")
    else:
        folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("REGISTRY_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def corpus():
    folder = Path(__file__).parents[2] / "shared" / "corpus"
    assert folder.is_dir(), f"the corpus tests need {folder}"
    return folder


@pytest.fixture
def toy(tmp_path, monkeypatch):
    from tests.helpers.toy import toy_project

    with toy_project(tmp_path, monkeypatch) as project:
        yield project


@pytest.fixture
def planted(monkeypatch):
    """Install the backends that plant a fault in whatever they load."""
    from registry.hooks.loading import installed

    monkeypatch.syspath_prepend(Path(__file__).parent / "helpers" / "planted_plugin")
    installed.cache_clear()
    yield
    installed.cache_clear()


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while it is open, the main thread can start no other event loop."""
    from tests.helpers.browser import chromium

    with chromium() as running:
        yield running


@pytest.fixture
def tabs(browser, tmp_path):
    from tests.helpers.browser import Tabs

    opened = Tabs(browser, tmp_path)
    yield opened
    opened.close()
    assert opened.surprises == []


@pytest.fixture(scope="session")
def launcher(tmp_path_factory):
    from tests.helpers.launcher import launching
    from tests.helpers.toy import PLUGIN

    if sys.platform != "linux":
        pytest.skip("the launcher needs Linux")
    with launching(tmp_path_factory.mktemp("logs"), PLUGIN) as running:
        yield running


@pytest.fixture
def arena(toy, home, launcher, tmp_path, monkeypatch, request):
    """REGISTRY_STRESS_SEED chooses other moments and other bytes."""
    from tests.helpers.arena import Arena

    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    seed = request.node.name + os.environ.get("REGISTRY_STRESS_SEED", "")
    return Arena(toy, home, temporary, launcher, seed)


@pytest.fixture(autouse=True, scope="session")
def long_lines():
    """Messages stay on one line, so that tests can look for a phrase."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "1000")
        yield


@pytest.fixture(autouse=True, scope="session")
def signals_reach_children():
    """A background job or nohup ignores these, and the commands under test would inherit that."""
    for name in ("SIGINT", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    from tests.helpers.wheel import snapshot

    return snapshot(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="session")
def wheel(source):
    from tests.helpers.wheel import build_wheel

    return build_wheel(source)


@pytest.fixture
def scripts(wheel, tmp_path_factory):
    """The scripts' folder of a new environment that has the built wheel and pip."""
    from tests.helpers.wheel import install

    return install(tmp_path_factory.mktemp("user") / "venv", f"{wheel}[serve]", "pip")
