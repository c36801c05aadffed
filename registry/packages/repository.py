"""Ask git about the user's own repository."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from registry.errors import InputError, UnavailableError
from registry.support import processes
from registry.support.files import TEXT_LIMIT

# A git hook sets these, and they would outrank the folder that git is asked from.
_INHERITED = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|.*OBJECT_DIRECTOR.*)")


def git_environment() -> dict[str, str]:
    kept = {key: value for key, value in os.environ.items() if not _INHERITED.fullmatch(key)}
    # Git for Windows would open a sign-in window.
    return kept | {"GCM_INTERACTIVE": "never", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def run_git(
    folder: Path | str, *arguments: str, env: Mapping[str, str] | None = None, about: str = ""
) -> subprocess.CompletedProcess[str]:
    """``about`` names the repository in an error, if it is not the one in ``folder``."""
    settings = ("core.fsmonitor=", "gc.auto=0", "maintenance.auto=false")
    command = ["git", "-C", str(folder), *(x for each in settings for x in ("-c", each))]
    limit = _timeout()
    try:
        return processes.run([*command, *arguments], env=env or git_environment(), timeout=limit)
    except FileNotFoundError:
        raise UnavailableError("git is not installed", hint="Put git on PATH.") from None
    except subprocess.TimeoutExpired:
        raise UnavailableError(
            f"git did not finish with {about or folder} within {limit} s",
            hint="Set REGISTRY_GIT_TIMEOUT to allow more seconds.",
        ) from None


def is_deleted(file: Path, inside: Path) -> bool:
    """Whether git, asked from ``inside``, neither ignores an absent file nor leaves it out."""
    with suppress(OSError, ValueError, UnavailableError):
        path = str(file.absolute())
        # Status 1 is a plain no. The tag S marks what a sparse checkout leaves out.
        return (
            run_git(inside, "check-ignore", "--", path).returncode == 1
            and run_git(inside, "ls-files", "-t", "--", path).stdout[:1] != "S"
        )
    return False


def find_object(folder: Path, name: str, kind: str) -> str | None:
    """The id of the ``tree`` or ``blob`` that git knows by a name such as ``HEAD:./file``."""
    if name.startswith("-") or "\0" in name:
        return None
    found = run_git(folder, "rev-parse", "--quiet", "--verify", name)
    if found.returncode > 1:
        cause = found.stderr.strip().partition("\n")[0].removeprefix("fatal: ")
        raise InputError(f"no such file, and git cannot look it up: {cause}", file=name)
    if found.returncode == 0:
        peeled = f"{found.stdout.strip()}^{{{kind}}}"
        found = run_git(folder, "rev-parse", "--quiet", "--verify", peeled)
    return None if found.returncode else found.stdout.strip()


def save_blob(folder: Path, blob: str, target: Path) -> None:
    """Write a blob's bytes, or just enough of them to show that it passes the limit."""
    command = ["git", "-C", str(folder), "cat-file", "blob", blob]
    child = processes.spawn(
        command,
        env=git_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    try:
        assert child.stdout is not None
        target.write_bytes(child.stdout.read(TEXT_LIMIT + 1))
    finally:
        processes.reap(child)


def _timeout() -> int:
    text = os.environ.get("REGISTRY_GIT_TIMEOUT", "60")
    if not re.fullmatch("[1-9][0-9]{0,4}", text):
        raise InputError(f"REGISTRY_GIT_TIMEOUT is {text!r}; it must be a whole number of seconds")
    return int(text)
