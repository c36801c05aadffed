"""Run the user's program as if nothing stood between it and its terminal."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from registry import tap
from registry.errors import InputError
from registry.hooks.loading import installed
from registry.support.modules import locate


def lay_tap(folder: Path, project: Path, most_bytes: int) -> None:
    """Fill a folder so that a Python which has it on its path is recorded into ``spool``."""
    source = Path(tap.__file__).parent
    shutil.copytree(source, folder / "tap", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copyfile(source / "startup.py", folder / "sitecustomize.py")
    (folder / "watch").mkdir()
    (folder / "spool").mkdir()
    for number, plugin in enumerate(installed().backends.values()):
        # A variant that is installed over its backend is the one that gets imported.
        family = reversed(installed().family_of(plugin))
        distributions = [(member.name, member.distribution) for member in family]
        for watched, recorder in plugin.recorders.items():
            module, _, function = recorder.partition(":")
            spec, file = locate(module), f"recorder{number}_{module.replace('.', '_')}"
            assert spec is not None
            shutil.copyfile(str(spec.origin), folder / "tap" / f"{file}.py")
            plan = {"file": file, "function": function, "distributions": distributions}
            limits = {"most_bytes": most_bytes, "project": str(project.resolve())}
            (folder / "watch" / watched).write_text(json.dumps(plan | limits))


def run_program(command: Sequence[str], directory: Path, tap_folder: Path | None) -> int:
    """Return the program's exit code; if a signal ended it, what a shell would give."""
    variables = dict(os.environ)
    if tap_folder:
        path = [str(tap_folder), *filter(None, [variables.get("PYTHONPATH")])]
        variables["PYTHONPATH"] = os.pathsep.join(path)
    # Windows would look beside our own Python before it looks on PATH.
    program = shutil.which(command[0]) if sys.platform == "win32" else None
    try:
        child = subprocess.Popen(
            [program or command[0], *command[1:]], cwd=directory, env=variables, close_fds=False
        )
    except OSError as error:
        hint = "Give the whole command, as in `registry record -- python app.py`."
        raise InputError(f"cannot be run: {error.strerror}", file=command[0], hint=hint) from None
    with _passing_signals_to(child):
        code = child.wait()
    return code if code >= 0 else 128 - code


@contextmanager
def _passing_signals_to(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Let the program decide when to end, so that a server can be stopped and still be recorded."""

    def pass_on(number: int, _: object) -> None:
        has_key = signal.Signals(number).name in ("SIGINT", "SIGQUIT")
        is_from_terminal = has_key and (sys.platform == "win32" or _has_terminal())
        if not is_from_terminal:  # A key such as Ctrl-C has reached the program already.
            child.send_signal(number)

    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                earlier[number] = signal.signal(number, pass_on)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _has_terminal() -> bool:
    return any(map(os.isatty, (0, 1, 2)))
