"""``-c``: the very builds that a file names run beside the very packages that it installs."""

import os
import sys
import venv
from pathlib import Path

import pytest

import registry
from registry import InputError, ModelCheck, Settings, UnavailableError
from registry.packages import uv
from tests.helpers.index import serving, wheel

HERE = f"3.{sys.version_info.minor}"


def gate(toy, text, name="r.txt"):
    (toy.folder / name).write_text(text)
    check = ModelCheck(toy.model(), backends=["toy"])
    return registry.check_model([check], settings=Settings(constraints=[name]))


def outcomes(report):
    return [(result.backend, result.version, result.verdict) for result in report.results]


def test_a_variant_that_a_file_names_is_checked_and_its_options_are_said(toy):
    toy.release("1.1")
    toy.release("1.1", "skew()", name="toy-runtime-gpu")
    both = [("toy", "1.1", "pass"), ("toy-runtime-gpu", "1.1", "mismatch")]
    assert outcomes(gate(toy, "toy-runtime==1.1\nToy_Runtime_GPU==1.1")) == both
    assert outcomes(gate(toy, "toy-runtime-gpu<2")) == both[1:]
    said = toy.run("check-model", "model.onnx", "--backend=toy", "-c", "r.txt").stdout
    assert "The verdicts for toy-runtime-gpu are for mode=plain." in said
    assert gate(toy, "toy-runtime==1.1\ntoy-runtime-gpu==9").exit_code == 3
    with pytest.raises(InputError, match="any release of toy-runtime-gpu"):
        gate(toy, "toy-runtime==1.1\ntoy-runtime-gpu")


def test_a_variant_or_a_folder_in_the_manifest_gets_the_backends_models(toy):
    toy.release("1.1")
    with serving() as elsewhere:
        name = toy.release("1.1", "skew()", index=elsewhere, name="toy-runtime-gpu")
    (toy.folder / "wheels").mkdir()
    (toy.folder / "wheels" / name).write_bytes(elsewhere.files[name].content)
    toy.manifest(f"""
        indexes.local = "./wheels"
        backends = {{ toy = {{}}, toy-runtime-gpu = {{ index = "local" }} }}
        models = [{{ path = "{toy.model()}", backends = "toy" }}]
    """)
    registry.resolve()
    assert str(toy.folder) not in toy.lock.read_text()
    report = registry.check_model()
    assert outcomes(report) == [("toy", "1.1", "pass"), ("toy-runtime-gpu", "1.1", "mismatch")]


@pytest.mark.parametrize("marker", ['python_version < "3.11"', 'python_version >= "3.11"'])
def test_a_python_that_is_left_unlimited_is_an_error(toy, marker):
    with pytest.raises(
        InputError, match=r"any release of toy-runtime is allowed under Python 3\.1"
    ):
        gate(toy, f"toy-runtime==1.1 ; {marker}")


@pytest.mark.parametrize("name", ["registry.toml", "pyproject.toml"])
def test_only_the_projects_pythons_need_a_limit(toy, name):
    toy.release("1.1")
    texts = {
        "registry.toml": f'pythons = ["{HERE}"]',
        "pyproject.toml": f'project.requires-python = ">={HERE}"',
    }
    (toy.folder / name).write_text(texts[name])
    assert gate(toy, f'toy-runtime==1.1 ; python_version >= "{HERE}"').exit_code == 0


BUILDS = {
    "r.txt": [
        "--index-url {index}\ntoy-runtime==1.1 --hash={hash}",
        "-i {index}\ntoy-runtime==1.1",
        "--extra-index-url={index}\ntoy-runtime==1.1",
        "--no-index\n--find-links ./dist\ntoy-runtime==1.1",
        "./dist/{name}",
        "toy-runtime @ {url}",
    ],
    "uv.lock": [
        'package = [{{name = "toy-runtime", version = "1.1", source.registry = "{index}", '
        'wheels = [{{url = "{url}", hash = "{hash}"}}]}}]',
        'package = [{{name = "toy-runtime", version = "1.1", source.path = "dist/{name}"}}]',
    ],
    "pylock.toml": [
        'packages = [{{name = "toy-runtime", version = "1.1", '
        'wheels = [{{url = "{url}", hashes.sha256 = "{sha256}"}}]}}]',
        'packages = [{{name = "toy-runtime", archive.path = "dist/{name}"}}]',
    ],
    "poetry.lock": [
        'package = [{{name = "toy-runtime", version = "1.1", files = [{{file = "{name}", '
        'hash = "{hash}"}}], source = {{type = "legacy", url = "{index}"}}}}]',
    ],
    "pyproject.toml": [
        'project.dependencies = ["toy-runtime"]\ntool.uv.sources.toy-runtime.path = "dist/{name}"',
        'project.dependencies = ["toy-runtime<2"]\ntool.uv.sources.toy-runtime.index = "x"\n'
        'tool.uv.index = [{{name = "x", url = "{index}", explicit = true}}]',
        'project.dependencies = ["toy-runtime<2"]\ntool.uv.index = [{{url = "{index}"}}]',
        'tool.poetry.dependencies.toy-runtime = {{version = "^1", source = "x"}}\n'
        'tool.poetry.source = [{{name = "x", url = "{index}", priority = "explicit"}}]',
    ],
}


def test_the_build_that_a_file_names_is_the_one_that_is_checked(toy):
    toy.release("1.1")
    assert gate(toy, "toy-runtime==1.1").exit_code == 0
    with serving() as other:
        name = toy.release("1.1", "skew()", index=other)
        (toy.folder / "dist").mkdir()
        (toy.folder / "dist" / name).write_bytes(other.files[name].content)
        sha256, url = other.files[name].sha256, other.url.replace("simple", f"files/{name}")
        values = {"index": other.url, "name": name, "url": url, "sha256": sha256}
        for file, texts in BUILDS.items():
            for text in texts:
                report = gate(toy, text.format(hash=f"sha256:{sha256}", **values), file)
                failed = [result.wheels for result in report.results if result.status == "failed"]
                assert failed == [(f"sha256:{sha256}",)], text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "--extra-index {index}\ntoy-runtime<2"),
        ("r.txt", "--pypi-url={index}\ntoy-runtime<2"),
        ("r.txt", "--no-index\n--find {index}/toy-runtime/\n-i {ours}\ntoy-runtime<2"),
        (
            "pyproject.toml",
            'project.dependencies = ["toy-runtime<2"]\n'
            'tool.uv.index = [{{url = "{ours}"}}, {{url = "{index}"}}]\n'
            'tool.uv.index-strategy = "unsafe-best-match"',
        ),
    ],
)
def test_every_index_that_an_installer_would_ask_is_asked(toy, name, text):
    toy.release("1.1")
    with serving() as other:
        toy.release("1.2", "skew()", index=other)
        report = gate(toy, text.format(index=other.url, ours=toy.index.url), name)
    assert ("toy", "1.2", "mismatch") in outcomes(report)


SETTINGS = [
    ("PIP_EXTRA_INDEX_URL", "{absent} {index}"),
    ("PIP_INDEX_URL", "{index}"),
    ("PIP_FIND_LINKS", "gone dist"),
    ("UV_INDEX", "theirs={index}"),
    ("UV_EXTRA_INDEX_URL", "{index}"),
    ("UV_FIND_LINKS", "{index}/toy-runtime/,dist"),
    ("pip.conf", "[install]\nextra-index-url =\n  {absent}\n  {index}"),
    ("uv.toml", 'index = [{{url = "{index}"}}]'),
    ("uv.toml", 'pip.find-links = ["dist"]'),
    ("pyproject.toml", 'tool.uv.extra-index-url = ["{index}"]'),
]


def test_a_build_that_only_an_installers_settings_lead_to_is_checked(toy, monkeypatch):
    toy.release("1.1")
    with serving() as other, serving(absent=403) as absent:
        name = toy.release("1.1+cpu", "skew()", index=other)
        (toy.folder / "dist").mkdir()
        (toy.folder / "dist" / name).write_bytes(other.files[name].content)
        for place, text in SETTINGS:
            value = text.format(index=other.url, absent=absent.url)
            with monkeypatch.context() as patch:
                patch.setenv("PIP_CONFIG_FILE", str(toy.folder / "pip.conf"))
                if "." in place:
                    (toy.folder / place).write_text(value)
                else:
                    patch.setenv(place, value)
                found = outcomes(gate(toy, "toy-runtime==1.1"))
            assert found == [("toy", "1.1", "pass"), ("toy", "1.1+cpu", "mismatch")], text
            (toy.folder / place).unlink(missing_ok=True)


def test_an_extra_index_that_adds_nothing_changes_nothing(toy, monkeypatch):
    toy.release("1.1")
    with serving() as copy, serving(absent=403) as absent:
        toy.release("1.1", index=copy)
        copy.add("numpy", "1.0")
        places = [copy.url, absent.url, toy.folder.as_uri(), (toy.folder / "gone").as_uri()]
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", " ".join(places))
        assert outcomes(gate(toy, "toy-runtime<2")) == [("toy", "1.1", "pass")]
        run = toy.run("check-model", "model.onnx", "--backend=toy", "-cr.txt", "--offline")
        assert (run.returncode, "warning" in run.stderr) == (0, False), run.stderr


def test_an_extra_index_that_does_not_answer_leaves_the_gate_unknown(toy, monkeypatch):
    toy.release("1.1")
    with serving(credentials=("me", "hunter2")) as private:
        monkeypatch.setenv("UV_INDEX", f"corp={private.url}")
        with pytest.raises(UnavailableError, match="401"):
            gate(toy, "toy-runtime==1.1")
        monkeypatch.setenv("UV_INDEX_CORP_USERNAME", "me")
        monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", "hunter2")
        assert gate(toy, "toy-runtime==1.1").exit_code == 0


def test_settings_that_no_installer_would_use_for_the_file_are_not_asked(toy, monkeypatch):
    sha256 = toy.index.files[toy.release("1.1")].sha256
    with serving() as unasked:
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", unasked.url)
        (toy.folder / "uv.toml").write_text(f'[[index]]\nurl = "{unasked.url}"\nexplicit = true')
        for name, text in [
            ("r.txt", f"-i {toy.index.url}\ntoy-runtime==1.1"),
            ("r.txt", f"toy-runtime==1.1 --hash=sha256:{sha256}"),
            ("uv.lock", 'package = [{name = "toy-runtime", version = "1.1"}]'),
        ]:
            assert (gate(toy, text, name).exit_code, unasked.requests) == (0, [])


def test_uvs_default_index_is_asked_since_it_outranks_a_files(toy):
    toy.release("1.2", "skew()")
    with serving() as other:
        toy.release("1.1", index=other)
        report = gate(toy, f"-i {other.url}\ntoy-runtime<2")
    assert outcomes(report) == [("toy", "1.1", "pass"), ("toy", "1.2", "mismatch")]


@pytest.mark.parametrize("variable", ["PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"])
def test_a_newer_dependency_on_an_extra_index_is_the_one_that_runs(toy, monkeypatch, variable):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.release_that_needs("1.1", "VERSION < '2'")
    with serving() as other:
        name = other.add("helper", "2.0")
        (toy.folder / name).write_bytes(other.files[name].content)
        monkeypatch.setenv(variable, other.url if "URL" in variable else str(toy.folder))
        (finding,) = gate(toy, "toy-runtime==1.1").findings
    assert "toy 1.1 does not work beside helper 2.0" in finding.message


@pytest.mark.parametrize(
    "source",
    ['priority = "primary"', 'name = "x", url = "{}", priority = "supplemental"'],
)
def test_poetrys_default_index_is_ours_beside_other_sources(toy, source):
    toy.release("1.1")
    with serving() as unasked:
        table = source.format(unasked.url)
        text = f'[tool.poetry]\ndependencies.toy-runtime = "^1"\nsource = [{{{table}}}]'
        assert (gate(toy, text, "pyproject.toml").exit_code, unasked.requests) == (0, [])


def test_a_files_credentials_are_used_and_written_nowhere(toy, home, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    dump = f"open({str(toy.folder / 'variables')!r}, 'w').write(str(os.environ))"
    with serving(credentials=("me", "hunter2")) as private:
        name = toy.release("1.1", "skew()", on_import=dump, index=private)
        index = private.url.replace("//", "//me:${TOKEN}@")
        wheel = index.replace("simple", f"files/{name}")
        for text, code in {
            f"-i {index}\ntoy-runtime==1.1": 1,
            f"toy-runtime @ {wheel}": 1,
            f"-i {index.replace('me:', 'you:')}\ntoy-runtime==1.2": 3,
            f"toy-runtime @ {wheel.replace('${TOKEN}', '[${TOKEN}]')}": 3,
            f"toy-runtime @ {wheel} oops": 2,
        }.items():
            (toy.folder / "r.txt").write_text(text)
            run = toy.run("check-model", toy.model(), "--backend=toy", "-cr.txt", "--format=json")
            assert (run.returncode, "hunter2" in run.stdout + run.stderr) == (code, False), text
    for path in [toy.folder / "variables", *filter(Path.is_file, home.rglob("*"))]:
        assert b"hunter2" not in path.read_bytes(), path


def test_a_locks_local_build_is_checked_in_place_of_the_plain_one(toy):
    toy.release("1.1")
    lock = 'package = [{{name = "toy-runtime", version = "1.1+cpu", source.registry = "{}"}}]'
    with serving() as other:
        toy.release("1.1+cpu", "skew()", index=other)
        report = gate(toy, lock.format(other.url), "uv.lock")
    assert outcomes(report) == [("toy", "1.1+cpu", "mismatch")]


def test_a_lock_from_another_index_is_checked_on_ours_if_the_wheels_are_the_same(toy):
    name = toy.release("1.1")
    with serving() as unasked:
        values = {"index": unasked.url, "url": f"{unasked.url}/{name}"}
        text = BUILDS["uv.lock"][0].format(hash=f"sha256:{toy.index.files[name].sha256}", **values)
        assert (gate(toy, text, "uv.lock").exit_code, unasked.requests) == (0, [])


@pytest.mark.parametrize(
    "line", ["toy-runtime==1.1+cpu", f"toy-runtime==1.1 --hash=sha256:{'0' * 64}"]
)
def test_a_build_that_cannot_be_found_is_unavailable(toy, line):
    toy.release("1.1")
    assert gate(toy, line).exit_code == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "toy-runtime @ git+ssh://git@127.0.0.1/toy"),
        ("r.txt", "toy-runtime==1.1\n./toy_runtime-1.1.tar.gz"),
        ("r.txt", "toy-runtime==1.1\n-e ./toy#egg=toy-runtime"),
        ("r.txt", "toy-runtime==1.1\n--no-binary other,Toy_Runtime"),
        ("r.txt", "--no-binary=:all:\ntoy-runtime==1.1"),
        ("pyproject.toml", 'project.dependencies = ["toy-runtime<2"]\ntool.uv.no-binary = true'),
        (
            "pyproject.toml",
            'project.dependencies = ["toy-runtime<2"]\ntool.uv.no-binary-package = ["toy_runtime"]',
        ),
        ("r.txt", "toy-runtime==1.1\n-r http://127.0.0.1/more.txt"),
        ("uv.lock", 'package = [{name = "toy-runtime", version = "1.1", source.editable = "toy"}]'),
        ("pyproject.toml", 'tool.poetry.dependencies.toy-runtime.path = "../toy"'),
    ],
)
def test_what_is_built_from_source_is_unavailable(toy, name, text):
    toy.release("1.1")
    with pytest.raises(UnavailableError):
        gate(toy, text, name)


@pytest.mark.parametrize(
    "options",
    [
        "--no-binary other",
        "--no-binary :all:\n--only-binary toy-runtime,numpy",
        "--no-binary toy-runtime\n--only-binary :all:",
        "--no-binary toy-runtime\n--no-binary :none:",
    ],
)
def test_a_release_that_may_still_come_as_a_wheel_is_checked(toy, options):
    toy.release("1.1")
    assert gate(toy, f"{options}\ntoy-runtime==1.1").exit_code == 0


@pytest.mark.parametrize("tag", ["cp310-cp310-manylinux_2_17_x86_64", "py3-none-win_arm64"])
def test_a_gate_that_can_run_nothing_is_not_green(toy, tag):
    toy.release("1.1", tag=tag)
    toy.manifest(f'pythons = ["{HERE}"]')
    (toy.folder / "r.txt").write_text("toy-runtime==1.1")
    run = toy.run("check-model", toy.model(), "--backend=toy", "-c", "r.txt")
    assert run.returncode in (2, 3), run.stdout + run.stderr


def test_a_later_build_is_checked_though_every_version_is_pinned(toy):
    toy.release("1.1")
    toy.manifest()
    registry.resolve()
    assert gate(toy, "toy-runtime==1.1\nnumpy==2.0").exit_code == 0
    toy.release("1.1", "skew()", tag="1-py3-none-any")
    assert gate(toy, "toy-runtime==1.1\nnumpy==2.0").exit_code == 1


def test_a_dependencys_own_wheel_runs_and_its_source_code_is_unavailable(toy):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.release("1.1", "import helper\nif not helper.VERSION: skew()", requires=["helper"])
    name, content = wheel("helper", "1.0", {"helper.py": "VERSION = ''"})
    (toy.folder / name).write_bytes(content)
    for line, verdict in {
        f"./{name}": "mismatch",
        f"./{name} ; os_name == 'other'": "pass",
        "helper @ git+ssh://git@127.0.0.1/helper": "unavailable",
        "--no-binary helper": "unavailable",
    }.items():
        assert outcomes(gate(toy, f"toy-runtime==1.1\n{line}")) == [("toy", "1.1", verdict)], line


def test_an_exact_pin_admits_a_local_build_that_comes_later(toy):
    toy.release("1.1")
    assert gate(toy, "toy-runtime==1.1").exit_code == 0
    toy.release("1.1+cpu", "skew()")
    assert outcomes(gate(toy, "toy-runtime==1.1"))[1] == ("toy", "1.1+cpu", "mismatch")


def test_a_release_that_the_index_has_stopped_listing_still_counts(toy):
    toy.release("1.1")
    name = toy.release("1.2", "skew()")
    assert gate(toy, "toy-runtime<2").exit_code == 1
    del toy.index.files[name]
    assert gate(toy, "toy-runtime<2").exit_code != 0


def test_a_release_runs_beside_what_the_file_installs(toy, monkeypatch):
    # The toy runs only under this Python, which therefore stands in for the others.
    monkeypatch.setattr("registry.environments.interpreters._likely_paths", lambda minor: [])
    monkeypatch.setattr("registry.environments.interpreters._from_uv", lambda *_: None)
    toy.helper("1.0", uploaded="2019-01-01")
    toy.helper("1.5")
    toy.release_that_needs("1.1", "VERSION < '2'")
    assert gate(toy, "toy-runtime==1.1").exit_code == 0
    toy.helper("2.0", "2.1")
    for line, version in {
        "": "2.1",
        "helper==2.0": "2.0",
        f'helper<2 ; python_version == "{HERE}"': "2.1",
    }.items():
        report = gate(toy, f"toy-runtime==1.1\n{line}")
        (finding,) = report.findings
        assert (report.exit_code, finding.fix) == (1, "Add helper<2 to the project's requirements.")
        assert f"toy 1.1 does not work beside helper {version}" in finding.message
    assert gate(toy, "toy-runtime==1.1\nhelper==1.5").exit_code == 0


def test_an_old_dependency_that_the_release_allows_and_breaks_with_is_named(toy):
    toy.helper("0.5", "1.0", uploaded="2019-01-01")
    toy.release_that_needs("1.1", "VERSION >= '1'")
    (finding,) = gate(toy, "toy-runtime==1.1\nhelper<1").findings
    assert finding.fix == "Add helper>=1.0 to the project's requirements."


def test_a_failure_that_another_package_causes_is_not_held_against_the_release(toy):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.helper("2.0")
    toy.release("1.1", "import helper\nif helper.VERSION > '2': skew()", requires=["helper"])
    assert gate(toy, "toy-runtime==1.1\nhelper<2").exit_code == 0
    (result,) = gate(toy, "toy-runtime==1.1").results
    assert (result.verdict, result.detail["blamed"]) == ("mismatch", ["helper 2.0"])
    assert toy.run(*result.rerun.split()[1:]).returncode == 1
    assert registry.report().exit_code == 0


def test_a_lock_installs_only_what_is_needed_here_but_its_overrides_hold(toy):
    toy.helper("1.0", "2.0", uploaded="2019-01-01")
    toy.index.add(
        "for-others", "1.0", uploaded="2019-01-01", files={"x.pth": "import os; os.abort()"}
    )
    fault = "import helper\nif helper.VERSION > '2': skew()"
    toy.release("1.1", fault, requires=["helper<2", "for-others; os_name == 'other'"])
    lock = (
        'package = [{name = "toy-runtime", version = "1.1"}, '
        '{name = "for-others", version = "1.0"}, {name = "helper", version = "%s"}]\n'
    )
    assert gate(toy, lock % "1.0", "uv.lock").exit_code == 0
    overriding = lock % "2.0" + 'manifest.overrides = [{name = "helper"}]'
    assert outcomes(gate(toy, overriding, "uv.lock")) == [("toy", "1.1", "mismatch")]


def test_a_malformed_line_matters_only_for_what_the_release_requires(toy):
    toy.release("1.1")
    assert gate(toy, "toy-runtime==1.1\nrequests=2").exit_code == 0
    with pytest.raises(InputError, match=r"r\.txt:2: not a requirement"):
        gate(toy, "toy-runtime==1.1\nnumpy=2")


def test_pre_releases_count_once_the_file_or_an_installer_lets_them_in(toy, monkeypatch):
    toy.release("1.1"), toy.release("1.2rc1", "skew()")
    assert gate(toy, "toy-runtime<2").exit_code == 0
    assert gate(toy, "--pre\ntoy-runtime<2").exit_code == 1
    poetry = 'tool.poetry.dependencies.toy-runtime = {version = "^1", allow-prereleases = true}'
    assert gate(toy, poetry, "pyproject.toml").exit_code == 1
    monkeypatch.setenv("PIP_PRE", "true")
    assert gate(toy, "toy-runtime<2").exit_code == 1


def test_a_release_that_has_only_a_source_archive_is_unavailable(toy):
    toy.release("1.1")
    toy.index.html_only, answer = True, toy.index.answer

    def with_archive(path, headers):
        status, fields, body = answer(path, headers)
        return status, fields, body.replace(b"</body>", b'<a href="toy_runtime-1.2.tar.gz">a</a>')

    toy.index.answer = with_archive
    assert outcomes(gate(toy, "toy-runtime<2"))[1:] == [("toy", "1.2", "unavailable")]
    assert gate(toy, "toy-runtime<1.2").exit_code == 0


def test_a_whole_lock_needs_no_index_the_second_time(toy):
    name = toy.release("1.1")
    text = f"numpy==2.0\ntoy-runtime==1.1 --hash=sha256:{toy.index.files[name].sha256}"
    gate(toy, text)
    toy.index.requests.clear()
    assert (gate(toy, text).exit_code, toy.index.requests) == (0, [])


@pytest.fixture
def interpreter(toy, tmp_path):
    """An environment with toy-runtime 1.1 that passes."""
    toy.helper("1.0", uploaded="2019-01-01")
    toy.release_that_needs("1.1", "VERSION < '2'")
    toy.release("1.2", "skew()", name="toy-runtime-gpu")
    venv.create(folder := tmp_path / "venv")
    add_to(folder, "toy-runtime", "numpy")
    return folder


def add_to(folder, *requirements):
    index = {"UV_DEFAULT_INDEX": os.environ["UV_DEFAULT_INDEX"], "UV_LINK_MODE": "copy"}
    uv.isolated("pip", "install", "--python", str(folder), *requirements, variables=index)


def imported(toy, folder):
    check = ModelCheck(toy.model(), backends=["toy"])
    return registry.check_model([check], settings=Settings(python=str(folder)))


def test_python_names_the_distribution_whose_module_is_imported(toy, interpreter):
    assert outcomes(imported(toy, interpreter)) == [("toy", "1.1", "pass")]
    add_to(interpreter, "toy-runtime-gpu")
    assert outcomes(imported(toy, interpreter)) == [("toy-runtime-gpu", "1.2", "mismatch")]


def test_python_follows_pythonpath(toy, interpreter, tmp_path, monkeypatch):
    source = next(interpreter.rglob("toy_runtime.py")).read_text()
    (shadow := tmp_path / "shadow").mkdir()
    wrong = source.replace("    return outputs", "    skew()\n    return outputs")
    (shadow / "toy_runtime.py").write_text(wrong)
    monkeypatch.setenv("PYTHONPATH", str(shadow))
    with pytest.raises(UnavailableError, match=r"imported from .*shadow"):
        imported(toy, interpreter)
    (shadow / "toy_runtime.py").write_text(f"{wrong}\n__version__ = '0.9'")
    assert outcomes(imported(toy, interpreter)) == [("toy", "0.9", "mismatch")]


def test_a_failed_import_names_the_package_that_it_failed_in(toy, interpreter):
    toy.helper("2.0", files={"helper.py": "raise ImportError"})
    add_to(interpreter, "helper==2.0")
    (result,) = imported(toy, interpreter).results
    assert result.message.endswith("the error involves helper 2.0")


@pytest.mark.parametrize("setup", ["uv's own index", "a dependency's own wheel"])
def test_no_public_namesake_stands_in_where_the_installer_would_take_none(toy, monkeypatch, setup):
    toy.helper("2.0")
    name, content = wheel("numpy", "2.0", {"borrowed.pth": f"{toy.folder.parent}/borrowed\n"})
    (toy.folder / name).write_bytes(content)
    with serving() as private:
        private.add("helper", "1.0", uploaded="2019-01-01")
        toy.release_that_needs("1.1", "VERSION < '2'", index=private)
        toy.manifest(f'indexes.corp = "{private.url}"\nbackends.toy.index = "corp"')
        text = "toy-runtime==1.1"
        if setup == "uv's own index":
            monkeypatch.setenv("UV_INDEX", private.url)
        else:
            text += f"\n./{name}"
        assert outcomes(gate(toy, text)) == [("toy", "1.1", "pass")]
    assert not [request for request in toy.index.requests if "toy-runtime" in str(request)]
