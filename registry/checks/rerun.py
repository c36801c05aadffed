"""The command that runs one cell of the matrix again."""

from collections.abc import Sequence

from registry.checks.candidates import Candidate
from registry.checks.settings import Settings
from registry.support.wording import shell_line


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
