import os
import signal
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
    if any(map(request.node.get_closest_marker, ("releases", "corpus"))):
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
