"""Run uv so that nothing but our arguments decides what it installs, or from where."""

import os
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from registry.errors import UnavailableError
from registry.packages.certificates import certificate_bundle
from registry.support import processes
from registry.support.urls import redact

# Of the user's UV_ variables, only these pass: they change how files arrive, not which.
_HARMLESS = re.compile(
    r"UV_(CACHE_DIR|NO_CACHE|LINK_MODE|OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST"
    r"|KEYRING_PROVIDER|CREDENTIALS_DIR|(LOCK|REQUEST)_TIMEOUT|HTTP_\w+|CONCURRENT_\w+)"
)
_ALWAYS = ("--color", "never", "--no-progress")
COMPILE = ("pip", "compile", "-", "--no-header", "--python", sys.executable)


class UvError(UnavailableError):
    """uv failed; the message is its own, on one line and without credentials."""


def isolated(
    *arguments: str,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    offline: bool = False,
) -> str:
    """Run uv without the user's configuration, and return what it prints.

    ``variables`` name the indexes that it may ask.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or _HARMLESS.fullmatch(name)
    }
    if variables and not offline:
        environment |= _authorities()
    flags = ["--no-config", "--no-python-downloads", *(["--offline"] if offline else [])]
    return _run([*arguments, *flags], stdin, {**environment, **(variables or {})})


def as_configured(*arguments: str) -> str:
    """Run uv as the user has set it up."""
    return _run(list(arguments), "", os.environ)


def builtin_index() -> str:
    """The index that uv uses when it has no settings."""
    output = isolated(*COMPILE, "--emit-index-url", "--format", "requirements.txt", offline=True)
    if found := re.search(r"^--index-url (\S+)", output, re.MULTILINE):
        return found[1]
    raise UnavailableError(
        "uv has no default index",
        hint='Give one in the manifest: [indexes] default = "https://...".',
    )


def _authorities() -> dict[str, str]:
    """uv trusts its own list or, in place of that, the user's. We add the system's to either."""
    import ssl

    import certifi

    bundle = certificate_bundle()
    if bundle is None and sys.platform in ("win32", "darwin"):
        return {"UV_SYSTEM_CERTS": "true"}
    folders = [os.environ.get("SSL_CERT_DIR") or ssl.get_default_verify_paths().capath]
    if bundle and Path(bundle).is_dir():
        folders, bundle = [bundle, *folders], None
    variables = {"SSL_CERT_FILE": bundle or certifi.where()}
    if joined := os.pathsep.join(filter(None, folders)):
        variables["SSL_CERT_DIR"] = joined
    return variables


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
