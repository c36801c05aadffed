"""How a command's end becomes a verdict, and what is said of it."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import registry
from registry.support.home import cache_folder
from registry.support.secrets import masked, masked_words

BREAKS_AT_2 = "import toy_runtime as toy; assert toy.VERSION < '2', 'no such method'"


@pytest.fixture
def pinned(app):
    app.publish("toy-runtime", "1.0")
    app.write("requirements.txt", "toy-runtime==1.0")
    return app


def test_it_finds_the_boundary_and_leaves_nothing_behind(pinned):
    pinned.publish("helper", "1")
    pinned.publish("toy-runtime", "2.0", requires=["helper"])
    pinned.write("tests.py", "import sibling\n" + BREAKS_AT_2)
    pinned.write("sibling.py", "import os; assert os.environ['TOY_TELEMETRY'] == 'off'")
    before = pinned.snapshot()

    done = pinned.toy.run("check-app", "--backend", "toy>=1", "--", "python", "tests.py")

    assert done.returncode == 1
    assert done.stdout.startswith("FAILED python tests.py: run-error on toy 2.0")
    assert "  | AssertionError: no such method" in done.stdout
    assert "rerun: registry check-app --backend toy==2.0 -- python tests.py" in done.stdout
    assert "toy 1.0  pass       installed today" in done.stdout
    assert "toy 2.0  RUN-ERROR  adds helper 1" in done.stdout
    assert done.stdout.endswith("Safe: toy-runtime==1.0\n")
    assert pinned.snapshot() == before
    assert [path.name for path in cache_folder("apps").iterdir()] == [".locks"]


def test_a_failure_on_todays_release_is_said_first(pinned):
    pinned.publish("toy-runtime", "2.0")
    command = "--backend", "toy==2.0", "--", "python", "-c", "import sys; sys.exit('broken')"
    done = pinned.toy.run("check-app", *command)
    first = done.stdout.partition("\n")[0]
    assert "already fails on toy 1.0, which the project installs today" in first
    assert "(broken)" in first


def test_its_json_can_be_reported(pinned):
    command = "--backend=toy==1.0", "--format=json", "python", "-c", "print('why'); exit(4)"
    pinned.write("results.json", pinned.toy.run("check-app", *command).stdout)
    report = registry.report(["results.json"])
    (result,) = report.results
    assert (result.kind, result.verdict, result.detail["tail"]) == ("app", "run-error", ["why"])
    assert (result.message, report.exit_code) == ("the command exited with 4", 1)
    assert [finding.rule for finding in report.findings] == ["app-fails-today"]
    for form in ("markdown", "html", "junit"):
        assert "why" in pinned.toy.run("report", "results.json", "--format", form).stdout


def test_a_command_that_did_not_use_the_release_does_not_pass(pinned):
    pinned.index.add("toy-runtime", "2.0", files={"toy_runtime.py": "raise ImportError"})
    skipping = "try: import toy_runtime\nexcept ImportError: print('1 skipped')"
    report = pinned.check(skipping)
    assert [result.verdict for result in report.results] == ["pass", "unavailable"]
    assert report.results[1].detail["tail"] == ["1 skipped"]
    assert report.exit_code == 3

    pinned.write("toy_runtime.py", "")
    assert pinned.verdicts(backend="toy==1.0") == {"1.0": "unavailable"}


def test_a_command_that_swaps_the_backend_does_not_pass(pinned):
    swap = (
        "import pathlib, toy_runtime; site = pathlib.Path(toy_runtime.__file__).parent\n"
        "metadata = site / 'toy_runtime-1.0.dist-info/METADATA'\n"
        "metadata.unlink(); metadata.write_text('Name: toy-runtime\\nVersion: 3.0')"
    )
    assert pinned.results(swap)["1.0"].message == "the command installed another toy-runtime"


def test_programs_come_from_the_built_environment_and_not_the_users(pinned, tmp_path, monkeypatch):
    (tmp_path / "venv" / "bin").mkdir(parents=True)
    (tmp_path / "venv" / "pyvenv.cfg").touch()
    (tmp_path / "venv" / "bin" / "runner").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "venv" / "bin"), prepend=os.pathsep)
    (result,) = registry.check_app(["runner"], backends=["toy==1.0"]).results
    assert result.verdict == "unavailable"
    assert "there is no program 'runner'" in result.message

    files = {
        "runner.py": "def main(): import toy_runtime",
        "runner-1.dist-info/entry_points.txt": "[console_scripts]\nrunner = runner:main",
    }
    pinned.index.add("runner", "1", files=files)
    pinned.write("requirements-dev.txt", "runner")
    assert registry.check_app(["runner"], backends=["toy==1.0"]).exit_code == 0


def test_a_hang_is_a_timeout(pinned):
    result = pinned.results("import time; time.sleep(60)", timeout=0.3)["1.0"]
    assert (result.verdict, result.message) == ("timeout", "the command did not end within 0.3 s")


@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals")
def test_a_signal_is_a_crash(pinned):
    result = pinned.results("import os; os.kill(os.getpid(), 11)")["1.0"]
    assert (result.verdict, result.message) == ("crash", "the command died with SIGSEGV")


def test_two_checks_take_turns_in_one_folder(pinned):
    code = "import os, time, toy_runtime; os.mkdir('out'); time.sleep(0.5); os.rmdir('out')"
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(pinned.verdicts, [code, code]))
    assert found == [{"1.0": "pass"}] * 2


def test_no_credential_is_shown_or_stored(pinned, home, monkeypatch):
    pinned.index.credentials = "me", "index-sesame"
    address = pinned.index.url.replace("://", "://me:index-sesame@")
    monkeypatch.setenv("UV_DEFAULT_INDEX", address)
    monkeypatch.setenv("HUB_TOKEN", "hub-sesame")
    pinned.write("requirements.txt", f"--index-url {address}\ntoy-runtime==1.0")
    pinned.write(
        "tests.py",
        """
        import os, sys
        print(open("requirements.txt").read(), os.environ["HUB_TOKEN"], sys.argv[2])
        sys.exit(os.environ["UV_DEFAULT_INDEX"].split(":")[2])
        """,
    )
    pinned.toy.manifest('[[apps]]\ncommand = "python tests.py --api-key own-sesame"')
    done = pinned.toy.run("check-app", "--backend", "toy==1.0", "--format", "json")
    assert "toy-runtime==1.0 *** ***" in done.stdout
    assert "sesame" not in done.stdout + done.stderr
    assert [x for x in home.rglob("*") if x.is_file() and b"sesame" in x.read_bytes()] == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("GET https://host/a?sig=abcdef", "GET https://host/a"),
        ("{'Authorization': 'Bearer abcdef123'}", "{'Authorization': 'Bearer ***'}"),
        ("password = 'hunter222'", "password = '***'"),
        ("using hf_" + "a" * 30, "using ***"),
        ("KeyError: 'token_type_ids'", "KeyError: 'token_type_ids'"),
        ("assert tokens == [101, 102]", "assert tokens == [101, 102]"),
    ],
)
def test_what_looks_like_a_secret_is_masked(text, shown):
    assert masked(text) == shown


def test_a_short_secret_is_masked_in_a_command():
    assert masked_words(["run", "--token", "abc", "--password=x"]) == [
        *("run", "--token", "***", "--password=***")
    ]
