"""The project as its users install it: from a built wheel, and from a git URL."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import uv

from registry.environments.environment import python_in
from tests.helpers.releases import locked_versions

pytestmark = pytest.mark.releases
ROOT = Path(__file__).parents[1]
SHIPPED = {"registry/": "registry/", "plugins/": "", "manifests/": "registry/manifests/"}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it is now, with no build left over in it."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, folder / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    run(uv.find_uv_bin(), "build", "--wheel", "--python", sys.executable, cwd=source)
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_every_source_and_data_file(source, wheel):
    wanted = {
        inside + name.removeprefix(prefix)
        for name in run("git", "ls-files", cwd=source).splitlines()
        for prefix, inside in SHIPPED.items()
        if name.startswith(prefix)
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_passes_on_the_bundled_releases(source, wheel, tmp_path, origin):
    python = python_in(tmp_path / "venv")
    run(uv.find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv")
    package = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    run(uv.find_uv_bin(), "pip", "install", "--python", python, package)
    command = [python.with_name("registry"), "check-backend", "onnx", "--fresh", "--format", "json"]
    results = json.loads(run(*command, cwd=tmp_path))["results"]
    assert {(x["version"], x["verdict"]) for x in results} == {
        (version, "pass") for version in locked_versions("onnx")
    }
