"""Spell paths, and the command that runs one cell of the matrix again, as a user would."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from registry.checks.candidates import Candidate
from registry.checks.settings import Settings


def rerun_command(arguments: Sequence[str], candidate: Candidate, settings: Settings) -> str:
    plugin = candidate.plugin
    is_installed = candidate.release is None and not candidate.problem
    words = [*arguments, plugin.name if is_installed else f"{plugin.name}=={candidate.version}"]
    if settings.python:
        words += ["--python", settings.python]
    for name, value in candidate.options.items():
        if name in settings.options or value != plugin.options[name].default:
            words += ["--option", f"{name}={value}"]
    if settings.timeout != Settings.timeout:
        words += ["--timeout", f"{settings.timeout:g}"]
    return shell_line(["registry", *words, "--fresh"])


def shown_path(path: Path) -> str:
    """From the working folder, if it is below that."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def shell_line(words: Iterable[str]) -> str:
    if sys.platform != "win32":
        return shlex.join(words)
    plain = re.compile(r"[\w.:/\\=+-]+")
    return " ".join(x if plain.fullmatch(x) else '"' + x.replace('"', '""') + '"' for x in words)
