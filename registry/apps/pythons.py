"""Choose the Pythons that an app runs under."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from registry.environments.environment import supported_pythons
from registry.environments.interpreters import Interpreter, find_interpreter
from registry.errors import InputError, RegistryError, UnavailableError, UnsupportedError
from registry.execution.releases import Planner, Release, under
from registry.packages.python.constraints import PYTHONS, Constraints
from registry.packages.python.pinning.demands import PinningFile
from registry.packages.python.wheels import describe_pythons
from registry.project.app_check import AppCheck
from registry.project.settings import Settings
from registry.support.files import read_text


def allowed_pythons(app: AppCheck, files: Sequence[PinningFile]) -> list[int]:
    """Return the minor versions that the project's files allow."""
    pythons = Constraints(files).pythons
    if not pythons:
        raise InputError(f"it allows no Python from 3.{PYTHONS[0]} on", file=app.folder)
    return pythons


def interpreters_for(
    app: AppCheck, allowed: Collection[int], listed: Collection[int], settings: Settings
) -> Iterator[Interpreter]:
    """Yield at least one allowed interpreter, the likeliest to be the project's first.

    That is the one in ``.python-version``, then one that the manifest has ``listed``.
    """
    left, is_first = set(allowed), True
    for preferred in (_version_file(app), listed, allowed):
        while left.intersection(preferred):
            interpreter = find_interpreter(
                left.intersection(preferred),
                offline=settings.offline or not is_first,  # Only the first is worth a download.
                observer=settings.observer,
            )
            if interpreter is None:
                break
            left.discard(interpreter.minor)
            is_first = False
            yield interpreter
    if is_first:
        needed = describe_pythons(allowed, PYTHONS[-1])
        raise UnavailableError(f"the project needs Python {needed}, which is not installed here")


def under_apps_python(
    release: Release, allowed: Collection[int], preferred: int | None, planner: Planner
) -> Release:
    """Plan a release under the preferred Python if it can be, or else under an allowed one."""
    assert release.locked is not None
    planned = int(release.python.split(".")[1])
    supported = supported_pythons(release.plugin, release.locked)
    usable = [python for python in supported if python in allowed]
    if preferred in usable and preferred != planned:
        usable = [preferred]
    elif planned in allowed:
        return release
    if not usable:
        raise UnsupportedError(
            f"it needs Python {describe_pythons(supported)}, which the project does not allow"
        )
    other = planner.plan(release.plugin, under(release.locked, usable))
    return replace(release, environment=other.environment, problem=other.problem)


def _version_file(app: AppCheck) -> list[int]:
    with suppress(RegistryError):
        found = re.search(r"^[\w@-]*?3\.(\d+)", read_text(app.folder / ".python-version"), re.M)
        if found:
            return [int(found[1])]
    return []
