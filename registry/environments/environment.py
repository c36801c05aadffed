"""Where a worker runs: an environment built from a lock, or one that is already there."""

import json
import platform
import re
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from registry.environments.interpreters import Interpreter, ask, find_interpreter
from registry.errors import InputError, UnavailableError
from registry.hooks.backends import BackendPlugin
from registry.packages.python.lock import Package, Release
from registry.packages.python.wheels import (
    OLDEST_PYTHON,
    describe_pythons,
    fits,
    fits_platform,
    worker_pythons,
)
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.observer import Observer

# A variant such as NAME-gpu counts if it installs the package NAME.
_INSTALLED = """
import json, platform, sys
name, version = sys.argv[1], None
if sys.version_info >= (3, 8):
    from importlib import metadata
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        package = name.replace("-", "_")
        for each in metadata.distributions():
            found = str(each.metadata["Name"]).lower().replace("-", "_").startswith(package + "_")
            if found and package + "/__init__.py" in map(str, each.files or ()):
                version = each.version
print(json.dumps([sys.executable, platform.python_version(), version]))
"""


class NoWheelError(UnavailableError):
    """The release has no wheel for this platform."""


class NoPythonError(UnavailableError):
    """No interpreter here can install the release."""


@dataclass(frozen=True)
class Recipe:
    folder: Path
    interpreter: Interpreter
    packages: tuple[Package, ...]
    """Those that apply here, each with only the wheels that fit."""


@dataclass(frozen=True)
class Environment:
    backend: str
    version: str
    python: Path
    python_version: str
    key: str | None = None
    """A digest of the content; None if that can change unseen."""
    recipe: Recipe | None = None
    path: tuple[str, ...] = ()
    """Folders to add to ``sys.path``."""

    def __str__(self) -> str:
        return f"{self.backend} {self.version}"


def plan_environment(
    plugin: BackendPlugin, release: Release, *, offline: bool, observer: Observer
) -> Environment:
    """Choose the interpreter and the wheels. Nothing is built yet."""
    wheels = list(filter(fits_platform, release.package(plugin.project).wheels))
    if not wheels:
        raise NoWheelError("it has no wheel for this platform")
    declared = SpecifierSet(release.requires_python)
    own = [minor for minor in sorted(worker_pythons(wheels)) if f"3.{minor}" in declared]
    if not own:
        raise NoPythonError(f"its wheels for this platform are not for Python {declared}")
    preferred = sys.version_info.minor
    # The running Python is the usual answer, which spares working out the others.
    if preferred in own and not _lacking(release, preferred):
        pythons = [preferred]
    elif not (pythons := [minor for minor in own if not _lacking(release, minor)]):
        lacking = ", ".join(_lacking(release, own[0]))
        raise UnavailableError(f"it needs {lacking}, with no wheel for this platform")
    interpreter = find_interpreter(pythons, offline=offline, observer=observer)
    if interpreter is None:
        needed = describe_pythons(pythons)
        raise NoPythonError(f"it needs Python {needed}, which is not installed here")
    packages = _packages_for(release, interpreter.minor, interpreter.version)
    content = [(each.name, each.version, sorted(each.wheels.values())) for each in packages]
    key = digest(sorted(content), str(interpreter.path), interpreter.build)
    folder = environments_folder() / f"{plugin.name}-{release.version}-{key[:12]}"
    return Environment(
        plugin.name,
        release.version,
        python_in(folder),
        interpreter.version,
        key,
        Recipe(folder, interpreter, packages),
    )


def host_environment(plugin: BackendPlugin) -> Environment:
    """The host's own packages, in a separate process."""
    version, python = metadata.version(plugin.distribution), platform.python_version()
    key = digest(version, _versions_needed_by(plugin.distribution), sys.executable, sys.version)
    path = tuple(sys.path[1:])
    return Environment(plugin.name, version, Path(sys.executable), python, key, path=path)


def existing_environment(plugin: BackendPlugin, executable: str) -> Environment:
    """Whatever release is installed for that interpreter."""
    folder = Path(executable)
    found = shutil.which(python_in(folder) if folder.is_dir() else executable)
    if found is None:
        raise InputError(f"--python {executable}: no such interpreter")
    answer = ask(Path(found).absolute(), _INSTALLED, plugin.project)
    try:
        # A version manager's shim could start another Python in a worker's clean environment.
        python, python_version, version = json.loads(answer)
    except (ValueError, TypeError):
        raise InputError(f"--python {executable}: not a Python interpreter") from None
    if tuple(map(int, python_version.split(".")[:2])) < (3, OLDEST_PYTHON):
        raise UnavailableError(
            f"{executable} is Python {python_version}; workers need 3.{OLDEST_PYTHON} or later"
        )
    if version is None:
        raise UnavailableError(f"{plugin.distribution} is not installed for {executable}")
    return Environment(plugin.name, version, Path(python), python_version)


def environments_folder() -> Path:
    return cache_folder("environments")


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _versions_needed_by(distribution: str) -> dict[str, str]:
    versions = {}
    for requirement in ("numpy", *(metadata.requires(distribution) or ())):
        name = re.split(r"[^\w.-]", requirement)[0]
        if "extra" not in requirement.partition(";")[2]:
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    return versions


def _lacking(release: Release, minor: int) -> list[str]:
    packages = _packages_for(release, minor, f"3.{minor}.99")
    return [f"{package.name} {package.version}" for package in packages if not package.wheels]


def _packages_for(release: Release, minor: int, version: str) -> tuple[Package, ...]:
    facts = {
        "python_version": f"3.{minor}",
        "python_full_version": version,
        "implementation_version": version,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }
    return tuple(
        replace(each, marker="", wheels={k: v for k, v in each.wheels.items() if fits(k, minor)})
        for each in release.packages
        if not each.marker or Marker(each.marker).evaluate(facts)
    )
