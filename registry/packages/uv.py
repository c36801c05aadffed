"""Run uv so that nothing but our arguments decides what it installs, or from where."""

import os
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from registry.errors import UnavailableError
from registry.support import processes
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.scratch import scratch_folder
from registry.support.sealed import read_sealed, write_sealed
from registry.support.urls import redact

# Of the user's UV_ variables, only these pass: they change how files arrive, not which.
_HARMLESS = re.compile(
    r"UV_(CACHE_DIR|NO_CACHE|LINK_MODE|OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST"
    r"|KEYRING_PROVIDER|PREVIEW_FEATURES|CREDENTIALS_DIR|(LOCK|REQUEST)_TIMEOUT|HTTP_\w+|CONCURRENT_\w+)"
)
_ALWAYS = ("--color", "never", "--no-progress")
COMPILE = ("pip", "compile", "-", "--no-header", "--python", sys.executable)


class UvError(UnavailableError):
    """uv failed; the message is its own, on one line and without credentials."""


def isolated(
    *arguments: str,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    files: Mapping[str, str] | None = None,
    offline: bool = False,
) -> str:
    """Run uv without the user's configuration, and return what it prints.

    ``files`` holds the text for each option that takes a file, by option.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or _HARMLESS.fullmatch(name)
    }
    environment |= variables or {}
    command = [*arguments, "--no-config", "--no-python-downloads"]
    if offline:
        command.append("--offline")
    if not files:
        return _run(command, stdin, environment)
    try:
        with scratch_folder() as folder:
            for option, text in files.items():
                path = folder / option.lstrip("-")
                path.write_text(text, "utf-8")
                command += [option, str(path)]
            return _run(command, stdin, environment)
    except OSError as error:
        raise UnavailableError(f"uv cannot be run: {error.strerror}") from error


def as_configured(*arguments: str, stdin: str = "") -> str:
    """Run uv as the user has set it up."""
    return _run(list(arguments), stdin, os.environ)


def builtin_index() -> str:
    """Return the index that uv uses when it has no settings. Each uv is asked only once."""
    status = Path(_executable()).stat()
    kept = cache_folder("solutions") / f"{digest(status.st_size, status.st_mtime_ns)}.index"
    if address := read_sealed(kept):
        return str(address)
    output = isolated(*COMPILE, "--emit-index-url", "--format", "requirements.txt", offline=True)
    if found := re.search(r"^--index-url (\S+)", output, re.MULTILINE):
        write_sealed(kept, found[1])
        return found[1]
    raise UnavailableError(
        "uv has no default index",
        hint='Give one in the manifest: [indexes] default = "https://...".',
    )


def _run(arguments: list[str], stdin: str, environment: Mapping[str, str]) -> str:
    done = processes.run([_executable(), *arguments, *_ALWAYS], stdin=stdin, env=environment)
    if done.returncode != 0:
        text = done.stderr[max(done.stderr.find("error:"), 0) :].removeprefix("error:")
        raise UvError(redact(" ".join(text.split()))[:1500] or f"uv exited with {done.returncode}")
    return done.stdout


@cache
def _executable() -> str:
    import uv

    try:
        return uv.find_uv_bin()
    except FileNotFoundError as error:
        raise UnavailableError("uv is missing", hint="Reinstall backend-registry.") from error
