"""Describe the environment that ``--python`` names, by what an import there really gives."""

import json
import os
import shutil
from pathlib import Path

from registry.environments.environment import Environment, NotInstalledError, python_in
from registry.environments.interpreters import ask
from registry.errors import InputError, UnavailableError
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.packages.python.wheels import OLDEST_PYTHON

_PROBE = Path(__file__).with_name("probe.py")


def existing_environment(plugin: BackendPlugin, executable: str) -> Environment:
    """Describe the release that an interpreter, or an environment's folder, imports.

    Its ``backend`` is that of the distribution which owns the module, so it may be a variant's.
    """
    folder = Path(executable)
    found = shutil.which(python_in(folder) if folder.is_dir() else executable)
    if found is None:
        raise InputError(f"--python {executable}: no such interpreter")
    # The user's program would import from these folders first, so the worker must too.
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    variables = {"PYTHONPATH": os.pathsep.join(str(Path(name).absolute()) for name in folders)}
    family = installed().family_of(plugin)
    answer = ask(
        Path(found).absolute(),
        _PROBE.read_text("utf-8"),
        *[member.project for member in family],
        variables=variables | dict(plugin.environment),
    )
    try:
        # A version manager's shim could start another Python in a worker's clean environment.
        python, python_version, release = json.loads(answer)
    except (ValueError, TypeError):
        raise InputError(f"--python {executable}: not a Python interpreter") from None
    major, minor = python_version.split(".")[:2]
    if (int(major), int(minor)) < (3, OLDEST_PYTHON):
        raise UnavailableError(
            f"{executable} is Python {python_version}; workers need 3.{OLDEST_PYTHON} or later"
        )
    if "problem" in release:
        raise UnavailableError(f"{executable}: {release['problem']}")
    if not release:
        raise NotInstalledError(f"{plugin.distribution} is not installed for {executable}")
    names = {member.project: member.name for member in family}
    return Environment(
        names.get(release["name"], plugin.name),
        release["version"],
        Path(python),
        python_version,
        variables=variables,
        dependencies=release["needs"],
    )
