"""Width, colour, progress and completion."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import click
import pytest

from registry.cli.main import cli
from tests.helpers.cli import registry

pytest.importorskip("termios")
from tests.helpers.terminal import on_terminal

CHECK = ("check-model", "a folder/with a long name for a model.onnx", "--backend=toy>=1")
COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:[349][0-8])(?:;\d+)*m")


@pytest.fixture
def slow_and_wrong(toy):
    toy.release("1.0", "time.sleep(0.2); skew()")
    (toy.folder / "a folder").mkdir()
    toy.model(CHECK[1])
    return toy


def widest(text):
    return max(map(len, re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", text).splitlines()))


def test_a_terminal_gets_progress_and_colour_within_its_width(slow_and_wrong):
    code, written = on_terminal(*CHECK, columns=60)
    assert code == 1
    assert re.search(r"Checking.*0/1", written)
    assert click.style("FAILED", fg="red") in written
    assert widest(written) <= 60
    assert written.rfind("\x1b[?25h") > written.rfind("\x1b[?25l"), "the cursor is left hidden"


def test_no_color_is_honoured_even_by_a_note_from_a_thread(slow_and_wrong):
    slow_and_wrong.release("1.1", uploaded="2010-01-01")  # Before any numpy, so the solver warns.
    _, written = on_terminal(*CHECK, NO_COLOR="1")
    assert "Checking" in written
    assert "warning: " in written
    assert not COLOUR.search(written)


def test_a_pipe_gets_neither_and_its_rerun_line_can_be_pasted(slow_and_wrong):
    run = slow_and_wrong.run(*CHECK, "--rtol=0.001", "--atol=0.001", env={"COLUMNS": ""})
    assert (run.stderr, "\x1b" in run.stdout) == ("", False)
    assert widest(run.stdout) <= 80
    rerun = re.search(r"rerun: ((?:.*\\\n)+.*)", run.stdout)[1]
    assert in_bash(rerun).count("FAILED a folder/with a long") == 1


def test_a_step_that_names_no_activity_still_shows_progress(toy):
    (toy.folder / "sitecustomize.py").write_text(
        "import time, registry.environments.cache as cache\n"
        "cache.cached_environments = lambda *_, **__: time.sleep(1.5) or []\n"
    )
    assert "registry cache" in on_terminal("cache", PYTHONPATH=".")[1]
    assert "\x1b" not in on_terminal("cache", PYTHONPATH=".", TERM="dumb")[1]


def test_a_log_is_told_what_a_long_step_is_doing(slow_and_wrong):
    script = "import registry.cli.progress as progress\nprogress._LOG_SECONDS = 0.05\n"
    (slow_and_wrong.folder / "sitecustomize.py").write_text(script)
    path = os.pathsep.join([".", os.environ["PYTHONPATH"]])
    said = slow_and_wrong.run(*CHECK, env={"PYTHONPATH": path}).stderr
    assert re.search(r"^note: after \d+ s: .*(Checking|Preparing|Measuring)", said, re.MULTILINE)


def test_help_and_errors_fit():
    for name in cli.list_commands(None):
        context = click.Context(command := cli.get_command(None, name), info_name=name)
        assert widest(command.get_help(context)) <= 80
        assert not command.get_short_help_str(61).endswith("...")
    for arguments in (["backends"], ["check-backend", "nothing"], ["export", "sentis"]):
        run = registry(*arguments, env={"COLUMNS": ""})
        assert widest(run.stdout + run.stderr) <= 80


def in_bash(script):
    if not shutil.which("bash") or sys.platform == "darwin":
        pytest.skip("needs bash 4.4 or later")
    path = f'PATH="{sysconfig.get_path("scripts")}:$PATH"'
    run = subprocess.run(["bash", "-c", f"{path}; {script}"], capture_output=True, text=True)
    assert run.stderr == ""
    return run.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("check-", ["check-app", "check-backend", "check-model"]),
        ("check-backend open", ["openvino"]),
        ("check-model --mirror bad --backend sen", ["sentis"]),
        ("check-backend onnx --suite wri", ["writers"]),
        ("check-backend onnx --suite sampling/norma", ["sampling/normal"]),
        ("check --pick m", ["minor"]),
        ("check -o prov", ["provider="]),
    ],
)
def test_bash_completes(typed, offered):
    script = (
        f'eval "$(registry completion bash)"; COMP_WORDS=(registry {typed}); '
        f"COMP_CWORD={len(typed.split())}; _registry_completion registry; echo ${{COMPREPLY[@]}}"
    )
    assert in_bash(script).split()[: len(offered)] == offered


def test_mirrors_come_from_the_environment_too(toy):
    toy.release("1.0")
    toy.manifest('[indexes]\ndefault = "https://unreachable.invalid/simple"\n[backends.toy]')
    assert toy.run("resolve", env={"REGISTRY_MIRROR": f"*={toy.index.url}"}).returncode == 0
