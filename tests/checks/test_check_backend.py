"""check-backend, its environments and its workers, on releases with known faults."""

import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path
from xml.etree import ElementTree

import pytest

import registry
from registry.environments import installing
from registry.results.result import exit_code
from tests.helpers.arena import wait_for
from tests.helpers.toy import PLUGIN, verdicts

SIGNS = ("check-backend", "toy>=1", "--suite", "signs")


def signs(target="toy>=1", **settings):
    return registry.check_backend(
        [target], suites=["signs"], settings=registry.Settings(**settings)
    )


def outcomes(results):
    return [result.verdict for result in results]


def test_a_failure_says_what_differed_and_how_to_rerun_just_that(toy):
    toy.release("1.0"), toy.release("1.1", 'if "Neg" in operators and mode == "fancy": skew()')
    result = toy.run(*SIGNS, "-o", "mode=Fancy")
    rerun = "check-backend --suite signs/neg toy==1.1 --option mode=fancy --fresh"
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout == (
        "FAILED signs/neg: mismatch on toy 1.1\n"
        "  y is 2.0 at [0], not 1.0; 2 of 2 differ\n"
        "  compared with: literal values\n"
        f"  rerun: registry {rerun}\n\n"
        "To accept a known failure, list it under [[expected-failures]] in registry.toml.\n\n"
        "         signs\ntoy 1.0  ok 3\ntoy 1.1  FAIL 1\n\n5 passed, 1 failed\n"
    )
    (only,) = toy.json(*rerun.split(), code=1)["results"]
    assert (only["subject"], only["operators"], only["stored"]) == ("signs/neg", ["Neg"], False)
    report = ElementTree.fromstring(toy.run(*SIGNS, "-o", "mode=fancy", "--format", "junit").stdout)
    assert (report.get("tests"), report.get("failures")) == ("6", "1")
    assert report.find("*/*[failure]").attrib == {"classname": "toy 1.1", "name": "signs/neg"}


@pytest.mark.parametrize(
    ("fault", "verdict", "message"),
    [
        ("crash()", "crash", "the worker died with SIGSEGV"),
        ('print("last words", flush=True); os._exit(0)', "crash", "exit code 0: last words"),
        ("time.sleep(600)", "timeout", "no answer within 2 s"),
        ('raise KeyError("k")', "run-error", "KeyError: 'k'"),
    ],
)
def test_a_worker_that_dies_or_hangs_costs_one_verdict(toy, fault, verdict, message):
    toy.release("1.0", f'if "Neg" in operators: {fault}')
    results = signs(timeout=2)
    assert outcomes(results) == ["pass", verdict, "pass"]
    assert message in results[1].message


def test_what_a_backend_prints_or_reads_cannot_touch_the_protocol(toy):
    noise = (
        'print("{}" * 99999); os.write(1, bytes(99)); os.write(2, bytes(10**6)); sys.stdin.read()'
    )
    toy.release("1.0", noise, on_import=noise, requires=["chatty"])
    toy.index.add("chatty", "1.0", files={"chatty.pth": "import os; os.write(1, b'hello')\n"})
    assert outcomes(signs()) == ["pass"] * 3


def test_a_worker_has_its_plugins_variables_and_nothing_of_the_hosts(toy, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", "x")
    fault = """
        from importlib.util import find_spec
        assert os.environ["TOY_TELEMETRY"] == "off"
        assert not {"SECRET_TOKEN", "PYTHONPATH", "UV_DEFAULT_INDEX"} & set(os.environ)
        assert not any(map(find_spec, ["pluggy", "pytest", "wire"]))
    """
    toy.release("1.0", fault)
    assert outcomes(signs()) == ["pass"] * 3


@pytest.mark.parametrize(
    ("release", "cause"),
    [
        ({"on_import": 'raise ImportError("executable stack")'}, "ImportError: executable stack"),
        ({"fault": "crash()"}, "cannot run even a one-node model: the worker died with SIGSEGV"),
        ({"tag": "cp329-none-any"}, "needs Python 3.29, which is not installed"),
        ({"tag": "cp39-none-any"}, "needs Python 3.9, and workers need 3.10"),
    ],
)
def test_a_release_that_cannot_work_here_is_unavailable_and_never_stored(toy, release, cause):
    toy.release("1.0", **release)
    for _ in range(2):
        results = signs()
        assert (outcomes(results), exit_code(results)) == (["unavailable"] * 3, 3)
        assert cause in results[0].message
        assert not results[0].stored


def test_a_release_for_other_platforms_is_skipped_with_a_note(toy):
    toy.release("1.0"), toy.release("1.1", tag="py3-none-linux_s390x")
    result = toy.run(*SIGNS)
    assert (result.returncode, "1.1" in result.stdout) == (0, False)
    assert result.stderr == "note: skipped toy 1.1: it has no wheel for this platform\n"
    assert toy.run("check-backend", "toy==1.1").returncode == 3


def test_a_file_with_the_wrong_hash_is_never_installed(toy):
    toy.release("1.0"), toy.manifest()
    registry.resolve()
    before = toy.lock.read_bytes()
    shutil.rmtree(os.environ["UV_CACHE_DIR"])
    toy.release("1.0", "pass  # Tampered with.")
    result = toy.run("check-backend", "toy", "--suite", "signs")
    assert (result.returncode, toy.lock.read_bytes()) == (3, before)
    assert "hash mismatch" in " ".join(result.stdout.lower().split())
    assert registry.cached_environments() == []


def test_a_large_download_is_announced(toy):
    toy.release("1.0", size=3 * installing.LARGE_DOWNLOAD), toy.manifest()
    registry.resolve()
    shutil.rmtree(os.environ["UV_CACHE_DIR"])
    result = toy.run("check-backend", "toy", "--suite", "signs/abs")
    assert result.stderr == "note: toy 1.0 needs a download of up to 3.0 GB\n"


def test_expected_failures_show_and_are_strict(toy):
    toy.release("1.0", 'if "Neg" in operators: skew()'), toy.release("1.1")
    entry = '[[expected-failures]]\nbackend = "{}"\ncase = "signs/{}"\nreason = "Known"\n'
    toy.manifest(entry.format("toy<1.1", "n*") + entry.format("toy", "typo"))
    result = toy.run(*SIGNS)
    assert result.returncode == 0
    assert "toy 1.0  known 1" in result.stdout
    assert "an expected failure matches nothing" in result.stderr
    toy.manifest(entry.format("toy", "neg"))
    document = toy.json(*SIGNS, code=1)
    assert verdicts(document, "signs/neg") == {"1.0": "mismatch", "1.1": "pass"}
    assert [x["expected"] for x in document["results"] if x["reason"]] == [True, False]


def test_results_are_reused_until_the_plugin_or_the_machine_changes(toy, tmp_path):
    def stored(**env):
        results = toy.json(*SIGNS, env={"PYTHONPATH": str(plugin), **env})["results"]
        return {result["stored"] for result in results}

    toy.release("1.0")
    plugin = shutil.copytree(PLUGIN, tmp_path / "plugin")
    assert (stored(), stored()) == ({False}, {True})
    assert stored(CUDA_VISIBLE_DEVICES="7") == {False}
    with (plugin / "toy_backend" / "adapter.py").open("a") as adapter:
        adapter.write("# Edited.\n")
    assert stored() == {False}


def test_python_checks_what_is_installed_and_never_reuses_a_result(toy):
    settings = registry.Settings(python=sys.executable)
    for _ in range(2):
        results = registry.check_backend(["onnx"], suites=["signs"], settings=settings)
        assert [(x.verdict, x.stored) for x in results] == [("pass", False)] * 3
    with pytest.raises(registry.UnavailableError, match="Toy_Runtime is not installed"):
        signs("toy", python=sys.executable)
    with pytest.raises(registry.InputError, match="no such interpreter"):
        signs("toy", python="no-such-python")


def test_a_killed_build_a_gutted_environment_and_a_damaged_store_all_heal(toy, home):
    toy.release("1.0")
    command = subprocess.Popen(
        [sys.executable, "-m", "registry", *SIGNS], stdout=subprocess.DEVNULL
    )
    wait_for(lambda: list(home.glob("cache/environments/.locks/toy*")))
    command.kill(), command.wait()
    assert outcomes(signs()) == ["pass"] * 3

    next(registry.cached_environments()[0].path.rglob("toy_runtime.py")).unlink()
    for model in home.glob("cache/suites/models/*"):
        model.write_bytes(b"")
    (home / "results.sqlite").write_bytes(b"not a database" * 99)
    result = toy.run(*SIGNS)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "3 passed")
    assert "set aside" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_no_worker_outlives_the_command(toy, tmp_path, ending):
    def is_running():
        try:
            return ") Z" not in Path(f"/proc/{note.read_text()}/stat").read_text()
        except OSError:
            return False

    note = tmp_path / "pid"
    # The regular expression hangs while it holds the interpreter's lock.
    hang = "import re; re.match('(a*)*b', 'a' * 99)"
    toy.release("1.0", f"open({str(note)!r}, 'w').write(str(os.getpid())); {hang}")
    command = subprocess.Popen([sys.executable, "-m", "registry", *SIGNS], stderr=subprocess.PIPE)
    wait_for(lambda: note.exists() and note.read_text())
    command.send_signal(getattr(signal, ending))
    errors = command.communicate(timeout=60)[1]
    wait_for(lambda: not is_running())
    if ending != "SIGKILL":
        assert (command.returncode, errors) == (130, b"Interrupted.\n")


def test_a_broken_plugin_is_named_and_the_others_work(toy, tmp_path):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[registry.plugins]\nboom = boom\ntypo = typo\n")
    (tmp_path / "boom.py").write_text("raise SystemExit('no luck')")
    (tmp_path / "typo.py").write_text(
        "from registry.hooks import *\n@hookimpl\ndef registry_backend(): 1"
    )
    toy.release("1.0")
    result = toy.run(*SIGNS, env={"PYTHONPATH": os.pathsep.join(map(str, [PLUGIN, tmp_path]))})
    assert result.returncode == 0
    assert "plugin boom (boom) failed to load: SystemExit: no luck" in result.stderr
    assert "registry_backend" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tox"], "there is no backend called 'tox'"),
        (["toy=1"], "'=1' is not a version specifier"),
        (["toy>7"], "has no wheel of toy-runtime>7"),
        (["toy", "--suite", "signs/ne"], "The closest are: signs/neg"),
        (["toy", "-o", "speed=1"], "has no option 'speed'"),
        (["toy", "--timeout", "nan"], "not a finite number"),
    ],
)
def test_bad_usage_exits_with_2(toy, arguments, message):
    toy.release("1.0")
    result = toy.run("check-backend", "--suite", "signs", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_backends_and_cache_show_what_is_built_and_prune_keeps_results(toy):
    toy.release("1.0"), toy.release("1.1"), toy.manifest()
    registry.resolve()
    signs("toy")
    assert toy.json("cache", "prune", "--older-than", "1")["environments"] == []
    assert "Removed 1 environment," in toy.run("cache", "prune", "toy<1.1").stdout
    (listed,) = (x for x in toy.json("backends")["backends"] if x["name"] == "toy")
    assert [(x["built"], x["stored_results"]) for x in listed["releases"]] == [
        (False, 3),
        (True, 3),
    ]
    assert toy.json("cache")["size"] > 0
    registry.prune_cache()
    assert all(result.stored for result in signs("toy"))
    assert registry.cached_environments() == []


def test_a_cache_pruned_during_a_run_is_not_blamed_on_the_backend(toy, home):
    prune = f"import shutil; shutil.rmtree({str(home / 'cache' / 'suites')!r})"
    toy.release("1.0", f'if "Abs" in operators: {prune}')
    assert outcomes(signs()) == ["pass", "unavailable", "unavailable"]
    assert outcomes(signs()) == ["pass"] * 3


@pytest.mark.skipif(sys.platform == "win32", reason="runs shell scripts")
def test_python_runs_the_interpreter_that_it_reports(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("CHOSEN", sys.executable)
    (shim := tmp_path / "shim").write_text('#!/bin/sh\nexec "${CHOSEN:-echo}" "$@"\n')
    shim.chmod(0o755)
    assert outcomes(signs("onnx", python=str(shim))) == ["pass"] * 3
    monkeypatch.delenv("CHOSEN")
    with pytest.raises(registry.InputError, match="not a Python interpreter"):
        signs("onnx", python=str(shim))


def test_python_finds_a_backend_installed_under_a_variants_name(toy, tmp_path):
    venv.create(folder := tmp_path / "venv")
    for name, package in [("toy_runtime_gpu-7", "toy_runtime"), ("toy_runtime_tools-8", "tools")]:
        (info := next(folder.rglob("site-packages")) / f"{name}.dist-info").mkdir()
        (info / "METADATA").write_text("Name: {}\nVersion: {}\n".format(*name.split("-")))
        (info / "RECORD").write_text(f"{package}/__init__.py,,\n")
        (code := info.with_name(package)).mkdir()
        (code / "__init__.py").touch()
    assert {result.version for result in signs("toy", python=str(folder))} == {"7"}


def test_a_release_is_not_confused_with_its_local_variant(toy):
    toy.release("2.0"), toy.release("2.0+cpu", "skew()")
    assert outcomes(signs()) == ["pass"] * 3 + ["mismatch"] * 3
