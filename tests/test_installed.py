"""The project as its users install it: from a built wheel, and from a git URL."""

import json
import zipfile

import pytest

from tests.helpers.releases import locked_versions
from tests.helpers.wheel import install, run

pytestmark = pytest.mark.releases
SHIPPED = {"registry/": "registry/", "plugins/": "", "manifests/": "registry/manifests/"}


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
    scripts = install(tmp_path / "venv", wheel if origin == "wheel" else f"git+{source.as_uri()}")
    command = [scripts / "registry", "check-backend", "onnx", "--fresh", "--format", "json"]
    results = json.loads(run(*command, cwd=tmp_path))["results"]
    assert {(x["version"], x["verdict"]) for x in results} == {
        (version, "pass") for version in locked_versions("onnx")
    }
