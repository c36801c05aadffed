"""Run a guide's commands as a reader would.

In a ``console`` block, a line that starts with ``$ `` is a command for bash, and ``\\`` continues
it. It must exit with 0, or with N if it ends in ``# exits with N``. The lines below it are its
whole output, stderr included, where ``...`` stands for any text. A block whose first line has
``title="PATH"`` is a file to write. One shell runs the whole guide, so ``cd`` and ``export`` last,
and after a command that ends in ``&`` it waits for the last line shown.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_MARK = "@@ exit"
# Whether a step is long enough to say what it is doing depends on the machine.
_PROGRESS = re.compile(r"^note: after \d+ s: .*\n", re.M)


class Step(NamedTuple):
    command: str
    code: int = 0
    output: str = ""


def steps_in(page):
    for kind, title, body in re.findall(
        r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', page, re.M | re.S
    ):
        if title:
            path = shlex.quote(title)
            yield Step(f'mkdir -p "$(dirname {path})"; printf %s {shlex.quote(body)} > {path}')
        elif kind == "console":
            for entry in re.split(r"^\$ ", body, flags=re.M)[1:]:
                command, output = re.split(r"(?<!\\)\n", entry, maxsplit=1)
                code = re.search(r"# exits with (\d+)$", command)
                yield Step(command, int(code[1]) if code else 0, output)


def reads_as(output, shown):
    pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("...")]
    return re.fullmatch(".*".join(pieces), " ".join(output.split())) is not None


def _script(step, log):
    lines = [step.command]
    if step.command.endswith("&"):
        words = shlex.join(["grep", "-qF", step.output.splitlines()[-1], str(log)])
        lines.append(f"for _ in $(seq 300); do {words} && break; sleep 0.2; done")
    return "\n".join([*lines, f'printf "\\n{_MARK} %s\\n" $?\n'])


def run_guide(name, folder, scripts, env=None):
    """Follow the guide in ``folder``, beside a copy of examples/, with ``scripts`` on PATH."""
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    steps = list(steps_in((ROOT / "docs" / "guides" / name).read_text()))
    variables = {**os.environ, "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    variables["COLUMNS"] = "80"
    log = folder.with_name(f"{folder.name}.log")
    script = "".join(_script(step, log) for step in steps)
    with log.open("w") as stream:
        streams = {"stdin": subprocess.DEVNULL, "stdout": stream, "stderr": stream}
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=folder, env=variables, start_new_session=True, **streams
        )
        try:
            shell.wait(600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
    text = _PROGRESS.sub("", log.read_text())
    ended = re.findall(rf"(.*?)\n{_MARK} (\d+)\n", text, re.S)
    assert steps
    for step, (output, code) in zip(steps, ended, strict=True):
        assert int(code) == step.code, f"$ {step.command}\n{output}"
        assert reads_as(output, step.output), f"$ {step.command}\n{output}"
