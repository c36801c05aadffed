"""Run an app's command in its environment, and turn how it ends into a verdict."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from registry.apps.environment import AppEnvironment
from registry.errors import UnavailableError
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.project.app_check import AppCheck
from registry.results.result import Move
from registry.support import processes
from registry.support.secrets import masked, secrets_in

_TAIL_BYTES = 64_000
_TAIL_LINES = 20
_LONGEST_LINE = 300
_BUILT_PATH = re.compile(r"""(?<![^\s"'(])[^\s"'(]*\.registry-tmp[/\\]+venv""")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class Outcome:
    verdict: str
    message: str
    tail: list[str] = field(default_factory=list)
    """The last lines of the command's output, without credentials."""
    packages: dict[str, str] = field(default_factory=dict)
    """The versions that it ran beside."""
    moved: list[Move] | None = None
    """How those differ from today's, if today's are known."""


def run_command(
    app: AppCheck, environment: AppEnvironment, plugin: BackendPlugin, secrets: Collection[str]
) -> Outcome:
    """Run the command once. It passes only if it exits with 0 and has used the release."""
    telemetry: dict[str, str] = {}
    packages = environment.versions()
    for backend in (*installed().backends.values(), plugin):
        if backend.project in packages:
            telemetry |= backend.environment
    variables = environment.variables(telemetry)
    program = _find_program(app, variables["PATH"])
    with tempfile.TemporaryFile() as output:
        code = _run(program, app, variables, output)
        text = masked(_end_of(output), [*secrets, *secrets_in(app.command)])
    lines = _BUILT_PATH.sub("<environment>", text).splitlines()
    tail = [line.rstrip()[:_LONGEST_LINE] for line in lines if line.strip()][-_TAIL_LINES:]

    verdict, message = _verdict(code, app.timeout)
    if environment.versions().get(plugin.project) != packages[plugin.project]:
        verdict, message = "unavailable", f"the command installed another {plugin.project}"
    elif verdict == "pass" and not environment.has_imported_backend:
        verdict = "unavailable"
        message = (
            f"the command exited with 0, but never imported {plugin.project} from the environment "
            "that was built for it: its tests were skipped, or ran under another Python"
        )
    elif not (environment.has_imported_backend or program.is_relative_to(environment.folder)):
        message += f"; {app.command[0]} is not in the environment that was built for it"
    return Outcome(verdict, message, [] if verdict == "pass" else tail, packages)


def _find_program(app: AppCheck, path: str) -> Path:
    name = app.command[0]
    is_bare = Path(name).name == name
    program = shutil.which(name if is_bare else str(app.folder / name), path=path)
    if program is None:
        raise UnavailableError(
            f"there is no program {name!r} in the project's environment or on PATH; add its "
            "package to the requirements, or name the extra or group that has it"
        )
    return Path(program).absolute()


def _run(program: Path, app: AppCheck, variables: dict[str, str], output: IO[bytes]) -> int | None:
    """Return the exit code, or None if the time ran out. All that it started is then killed."""
    try:
        child = processes.spawn(
            [str(program), *app.command[1:]],
            cwd=app.folder,
            env=variables | {"PWD": str(app.folder)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise UnavailableError(f"{app.command[0]} cannot be run: {error.strerror}") from error
    deadline = time.monotonic() + app.timeout
    try:
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                return child.wait(0.2)  # On Windows, a long wait is deaf to Ctrl-C.
        return None
    finally:
        processes.reap(child)


def _verdict(code: int | None, timeout: float) -> tuple[str, str]:
    if code is None:
        return "timeout", f"the command did not end within {timeout:g} s"
    if code >= 0:
        return "run-error" if code else "pass", f"the command exited with {code}"
    name = f"signal {-code}"
    with suppress(ValueError):
        name = signal.Signals(-code).name
    if name == "SIGKILL":
        return "unavailable", "the command was killed, perhaps for lack of memory"
    return "crash", f"the command died with {name}"


def _end_of(output: IO[bytes]) -> str:
    start = max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES)
    output.seek(start)
    text = _COLOUR.sub("", output.read(_TAIL_BYTES).decode(errors="replace"))
    # A secret that the cut runs through could no longer be recognised.
    return re.sub(r"\A.*", "", text) if start else text
