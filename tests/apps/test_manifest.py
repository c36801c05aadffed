"""An ``[[apps]]`` entry counts towards the pin, the gate, ``report`` and the verified index."""

import subprocess
from dataclasses import replace

import pytest

import registry
from registry import InputError, Settings
from registry.checks.required import content_of_app
from registry.hooks.loading import installed
from registry.project.app_check import manifest_apps
from registry.project.project import find_project
from tests.helpers.server import server_thread

MANIFEST = (
    '[backends.toy]\nversions = ">=1"\n[[apps]]\nname = "tests"\ncommand = "python tests.py"\n'
)
TESTS = "import importlib.metadata as m, toy_runtime; assert m.version('toy-runtime') < '2'"


@pytest.fixture
def listed(app, monkeypatch):
    """One short suite stands for the default ones."""
    suites = {"signs": replace(installed().suites["signs"], default=True)}
    monkeypatch.setattr(installed(), "suites", suites)
    app.toy.manifest(MANIFEST)
    app.write("requirements.txt", "toy-runtime\n-c constraints.txt")
    app.write("constraints.txt", "")
    app.write("tests.py", TESTS)
    return app


def content():
    return content_of_app(manifest_apps(find_project("."))[0])


def test_an_app_decides_the_pin_the_gate_the_report_and_the_index(listed):
    listed.toy.release("1.0", requires=["numpy"])
    listed.toy.release("2.0", requires=["numpy"])
    registry.resolve(".")
    registry.check_backend(["toy==1.0"])
    assert registry.report().safe == {"toy": None}

    assert registry.check(pin=True).exit_code == 1
    assert listed.toy.pin() == ["toy-runtime==1.0", "numpy<99"]
    assert registry.report().safe == {"toy": "toy-runtime==1.0"}
    gate = Settings(constraints=["constraints.txt"])
    with server_thread(listed.folder) as server:
        assert server.versions() == ["1.0"]
        listed.write("conftest.py", "")
        assert server.versions() == []
        assert registry.report().safe == {"toy": None}
        assert registry.check(settings=gate).exit_code == 0

    listed.write("tests.py", "import toy_runtime; exit(1)")
    assert registry.check(settings=gate).exit_code == 1
    with pytest.raises(InputError, match="an app that is not being run: tests"):
        registry.check_model([listed.toy.model()], pin=True)


def test_no_pin_gets_a_bound_that_the_app_fails_within(listed):
    listed.toy.helper("1", uploaded="2019-01-01")
    listed.toy.helper("2")
    listed.toy.release_that_needs("1.1", "VERSION < '2'")
    listed.toy.release("1.2", requires=["helper"])
    listed.write("requirements.txt", "toy-runtime\nnumpy")
    # It gets round the older release's fault, and needs the newer helper on the other.
    listed.write(
        "tests.py",
        """
        import helper, importlib.metadata
        if importlib.metadata.version("toy-runtime") == "1.1":
            helper.VERSION = "1"
        else:
            assert helper.VERSION == "2"
        import toy_runtime
        """,
    )
    report = registry.check(pin=True)
    apps = [result for result in report.results if result.kind == "app"]
    assert [result.detail["packages"]["helper"] for result in apps] == ["1", "2"]
    assert listed.toy.pin() == ["toy-runtime==1.2"]


def test_a_command_that_edits_the_project_leaves_no_current_result(listed):
    listed.publish("toy-runtime", "1.0")
    listed.write("tests.py", "import toy_runtime; open('out.txt', 'a').write('.')")
    assert registry.check_app(backends=["toy==1.0"]).exit_code == 0
    (listed.folder / "out.txt").unlink()
    assert registry.report().safe == {"toy": None}

    listed.toy.manifest(MANIFEST + 'ignore = "out.txt"')
    registry.check_app(backends=["toy==1.0"], app="tests")
    assert [result.verdict for result in registry.report().results] == ["pass"]
    listed.toy.manifest("[backends.toy]")
    assert registry.report().results == []


def test_what_makes_a_result_stale(listed):
    subprocess.run(["git", "init", "-q"], check=True)
    listed.write(".gitignore", "weights/\ndata/")
    listed.write("../shared.txt", "")
    listed.write("../library/pyproject.toml", "")
    listed.write("requirements.txt", "-r ../shared.txt\n-e ../library")
    listed.toy.manifest(MANIFEST + 'watch = "weights"')
    stale = {
        "tests.py": "pass",
        "src/deep/new.py": "",
        "config.json": '{"threads": 1}',
        "../shared.txt": "helper",
        "../library/code.py": "",
        "weights/model.onnx": "x",
        "constraints.txt": "helper<2\n",
        "registry.toml": MANIFEST.replace("tests.py", "tests.py -v") + 'watch = "weights"',
    }
    for name, text in stale.items():
        before = content()
        listed.write(name, text)
        assert content() != before, name

    before = content()
    for name in ("data/x.npy", "env/pyvenv.cfg", "__pycache__/a.pyc", "registry.lock", "new.json"):
        listed.write(name, "")
    listed.write("results.json", '{\n  "schema": 1,\n  "results": []}')
    listed.write("constraints.txt", "helper<2\r\ntoy-runtime==1.0  # pinned by registry: toy\n")
    assert content() == before


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ("name = 'a'", "registry.toml:1: apps needs the key 'command'"),
        ("command = []", "registry.toml:2: apps.command"),
        ("command = 'a \"b'", "registry.toml:2: apps.command: No closing quotation"),
        ("command = 'a'\nbackends = 'toy>=1'", "registry.toml:3: .*name only the backend"),
        ("command = 'a'\nextra = 'b'", "did you mean 'extras'"),
        ("command = 'a'\n[[apps]]\ncommand = ['a']", "two .* are called 'a'"),
    ],
)
def test_a_bad_entry_is_named(app, entry, error):
    app.toy.manifest(f"[[apps]]\n{entry}")
    with pytest.raises(InputError, match=error):
        registry.check_app()
