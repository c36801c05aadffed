"""What is installed beside each release, from each kind of file."""

import pytest

import registry
from registry import InputError, Settings
from registry.apps.needs import read_needs
from registry.apps.order import todays_order
from registry.packages.python.indexes import Indexes
from registry.project.app_check import AppCheck
from tests.helpers.index import serving, wheel

LOCKED = {"toy-runtime": "1.0", "helper": "1", "other": "1"}
LOCKS = {
    "uv.lock": "[[package]]\nname = '{}'\nversion = '{}'\n",
    "poetry.lock": "[[package]]\nname = '{}'\nversion = '{}'\nfiles = []\n",
    "pylock.toml": "[[packages]]\nname = '{}'\nversion = '{}'\n",
    "requirements.txt": "{}=={}\n    # via shop\n",
}
DECLARED = {
    "uv.lock": (
        "pyproject.toml",
        "[project]\nname = 'shop'\ndependencies = ['toy-runtime<2']\n"
        "[dependency-groups]\ndev = ['other']\ndocs = ['absent']",
    ),
    "poetry.lock": (
        "pyproject.toml",
        "[tool.poetry.dependencies]\ntoy-runtime = '^1.0'\nabsent = {optional = true}\n"
        "[tool.poetry.group.test.dependencies]\nother = '^1 || ^2'",
    ),
    "pylock.toml": ("pyproject.toml", "[tool.ruff]"),
    "requirements.txt": ("requirements.in", "toy-runtime\nother"),
}


@pytest.fixture
def app(app):
    """Release 2.0 needs a newer helper than 1.0 does."""
    app.publish("helper", "1", "2")
    app.publish("other", "1", "2")
    app.publish("toy-runtime", "1.0", requires=["helper"])
    app.publish("toy-runtime", "2.0", requires=["helper>=2"])
    return app


@pytest.mark.parametrize("lock", LOCKS)
def test_only_what_a_release_forces_moves_from_the_lock(app, lock):
    app.write(lock, "".join(LOCKS[lock].format(*package) for package in LOCKED.items()))
    app.write(*DECLARED[lock])
    before = app.snapshot()
    old, new = app.check().results
    assert (old.verdict, old.detail["current"], old.detail["packages"]) == ("pass", True, LOCKED)
    assert (new.verdict, new.detail["packages"]["other"]) == ("pass", "1")
    assert new.detail["moved"] == [{"name": "helper", "before": "1", "after": "2"}]
    assert app.snapshot() == before


def test_a_release_that_cannot_go_with_a_declared_pin_fails(app):
    app.write("requirements.txt", "-r base/main.txt\n-c base/limits.txt")
    app.write("base/main.txt", "toy-runtime==1.0")
    app.write("base/limits.txt", "helper==1\nother==1")
    report = app.check()
    old, new = report.results
    assert old.detail["packages"] == {"helper": "1", "toy-runtime": "1.0"}
    assert (new.verdict, new.status) == ("unsupported", "failed")
    assert "helper>=2" in new.message
    assert "helper==1" in new.message
    assert report.safe == {"toy": "toy-runtime==1.0"}


def test_another_packages_limit_on_the_backend_holds(app):
    app.publish("toy-runtime", "3.0")
    app.publish("wrapper", "1", requires=["toy-runtime<2"])
    app.publish("wrapper", "2", requires=["toy-runtime<3"])
    app.write("pyproject.toml", "[project]\nname = 'shop'\ndependencies = ['wrapper']")
    app.write("uv.lock", LOCKS["uv.lock"].format("wrapper", 1))
    results = app.results()
    assert [result.verdict for result in results.values()] == ["pass", "pass", "unsupported"]
    assert results["2.0"].detail["moved"] == [{"name": "wrapper", "before": "1", "after": "2"}]


def test_an_outage_or_a_missing_package_is_no_verdict(app):
    app.write("requirements.txt", "toy-runtime\nabsent")
    report = app.check(backend="toy==1.0")
    assert (report.results[0].verdict, report.exit_code) == ("unavailable", 3)
    assert "absent" in report.findings[0].message

    app.publish("toy-runtime", "3.0", requires=["absent"])
    app.write("requirements.txt", "toy-runtime==1.0")
    assert app.verdicts(backend="toy==3.0") == {"3.0": "unavailable"}

    app.index.interruptions += [(503, {}, b"")] * 50
    assert app.verdicts(backend="toy==1.0") == {"1.0": "unavailable"}


def test_a_project_without_the_backend_does_not_pass(app):
    app.write("requirements.txt", "other")
    assert "does not install toy-runtime" in app.results(backend="toy==1.0")["1.0"].message


def test_two_distributions_of_one_module_are_not_mixed(app):
    app.index.add("toy-runtime-gpu", "1.0", files={"toy_runtime.py": ""})
    app.publish("wrapper", "1", requires=["toy-runtime-gpu"])
    app.write("requirements.txt", "wrapper")
    assert "would overwrite" in app.results(backend="toy==1.0")["1.0"].message
    assert app.verdicts(backend="toy-runtime-gpu==1.0") == {"1.0": "pass"}


def test_the_project_is_installed_as_editable_without_litter(app):
    app.package("""
        [project]
        name = "shop"
        dependencies = ["toy-runtime==1.0"]
        optional-dependencies = {test = ["shop[more]"], more = ["other"], gpu = ["absent"]}
    """)
    before = app.snapshot()
    code = (
        "import importlib.metadata, os, other, shop; importlib.metadata.version('shop')\n"
        "assert os.path.samefile(shop.__file__, 'src/shop.py')"
    )
    assert app.verdicts(code, "toy==2.0") == {"2.0": "pass"}
    assert app.snapshot() == before
    with pytest.raises(InputError, match="there is no extra tset"):
        app.check(extras=["tset"])


def test_requirements_that_only_the_build_knows(app, monkeypatch):
    requires = 'toy-runtime==1.0\nother==1; extra == "a"\nabsent; extra == "b"'
    app.package("[project]\nname = 'shop'\ndynamic = ['dependencies']", requires)
    app.write("ci.txt", "-e .[a]")
    monkeypatch.chdir("src")
    options = {"requirements": ["../ci.txt"], "settings": Settings(directory="..")}
    result = app.results("import shop", "toy==2.0", **options)["2.0"]
    assert result.verdict == "pass"
    assert result.detail["packages"].keys() == {"helper", "other", "shop", "toy-runtime"}


def test_a_member_of_a_workspace_takes_the_roots_lock(app):
    app.write(
        "pyproject.toml", "[tool.uv]\nworkspace.members = ['*']\nsources.lib.workspace = true"
    )
    app.write("uv.lock", LOCKS["uv.lock"].format("other", 1))
    app.write("web/pyproject.toml", "[project]\nname = 'web'\ndependencies = ['lib', 'other']")
    app.write("lib/pyproject.toml", "[project]\nname = 'lib'\ndependencies = ['toy-runtime<2']")
    result = app.results(backend="toy==2.0", settings=Settings(directory="web"))["2.0"]
    assert result.detail["packages"] == {"helper": "2", "other": "1", "toy-runtime": "2.0"}


def test_a_repository_is_installed_at_the_locked_commit(app):
    source = "{git = 'ssh://git@localhost/lib', branch = 'main', subdirectory = 'py'}"
    project = "[project]\nname = 'shop'\ndependencies = ['lib']\n"
    app.write("pyproject.toml", f"{project}[tool.uv.sources]\nlib = {source}")
    locked = f"source = {{git = 'ssh://git@localhost/lib?branch=main#{'a' * 40}'}}"
    app.write("uv.lock", LOCKS["uv.lock"].format("lib", 1) + locked)
    order = todays_order(read_needs(AppCheck(command=("x",), folder=app.folder)), (), 11, Indexes())
    assert f"lib @ git+ssh://git@localhost/lib@{'a' * 40}#subdirectory=py" in order.requirements


def test_hashes_are_verified(app):
    def write(sha256):
        lines = f"toy-runtime==1.0 --hash=sha256:{'0' * 64}\nother==1 \\\n --hash=sha256:{sha256}"
        app.write("requirements.txt", lines)

    write(app.index.files["other-1-py3-none-any.whl"].sha256)
    assert app.verdicts(backend="toy==2.0") == {"2.0": "pass"}
    write("1" * 64)
    assert "Hash mismatch" in app.results(backend="toy==2.0")["2.0"].message


def test_the_indexes_and_wheels_that_a_file_names_are_used(app):
    name, content = wheel("local", "1")
    (app.folder / name).write_bytes(content)
    with serving() as private:
        private.add("inner", "1")
        app.index.add("inner", "5", files={"inner.py": "raise ImportError"})
        private.add("other", "9")
        private.add("toy-runtime", "2.0", files={"toy_runtime.py": "raise ImportError"})
        app.write(
            "requirements.txt", f"--extra-index-url {private.url}\ninner\ntoy-runtime\n{name}"
        )
        code = "import inner, local, toy_runtime"
        assert app.verdicts(code, "toy==2.0") == {"2.0": "pass"}

        app.write(
            "pyproject.toml",
            f"""
            project = {{name = "shop", dependencies = ["inner", "other", "toy-runtime"]}}
            [tool.uv]
            sources.inner.index = "private"
            index = [{{name = "private", url = "{private.url}", explicit = true}}]
            """,
        )
        result = app.results(backend="toy==2.0", requirements=["pyproject.toml"])["2.0"]
    assert (result.detail["packages"]["inner"], result.detail["packages"]["other"]) == ("1", "2")


@pytest.mark.parametrize(
    ("variable", "version"), [("PIP_EXTRA_INDEX_URL", "7"), ("UV_EXTRA_INDEX_URL", "6")]
)
def test_the_indexes_in_an_installers_settings_are_used_as_it_would(
    app, monkeypatch, variable, version
):
    app.publish("shared", "7")
    app.write("requirements.txt", "inner\nshared\ntoy-runtime")
    with serving(absent=403) as private:
        private.add("inner", "1")
        private.add("shared", "6")
        monkeypatch.setenv(variable, private.url)
        result = app.results("import inner, toy_runtime", "toy==2.0")["2.0"]
    assert (result.verdict, result.detail["packages"]["shared"]) == ("pass", version)


def test_a_project_with_no_python_that_can_be_checked_is_refused(app):
    app.write("pyproject.toml", "[project]\nname = 'shop'\nrequires-python = '<3.9'")
    with pytest.raises(InputError, match="allows no Python"):
        app.check()


@pytest.mark.parametrize(
    ("files", "options", "error"),
    [
        ({}, {}, "there is no requirements.txt"),
        ({}, {"requirements": ["no.txt"]}, "no.txt: cannot be read"),
        ({"requirements.txt": "other\nhelper=>1"}, {}, "requirements.txt:2: not a requirement"),
        ({"requirements.txt": "-e ./gone"}, {}, "requirements.txt:1: there is no file or folder"),
        ({"requirements.txt": "other"}, {"groups": ["a"]}, "need a pyproject.toml"),
        ({"uv.lock": ""}, {}, "uv.lock: there is no pyproject.toml beside it"),
    ],
)
def test_bad_input_is_named(app, files, options, error):
    for name, text in files.items():
        app.write(name, text)
    with pytest.raises(InputError, match=error):
        app.check(backend="toy==1.0", **options)


def test_a_command_and_a_backend_are_needed(app):
    with pytest.raises(InputError, match="no command"):
        registry.check_app(backends=["toy"])
    with pytest.raises(InputError, match="no backend"):
        registry.check_app(["pytest"])
