"""Where a worker runs: an environment built from a lock, or one that is already there."""

import platform
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from registry import worker
from registry.environments.interpreters import find_interpreter
from registry.errors import UnavailableError
from registry.hooks.backends import BackendPlugin
from registry.packages.python.wheels import (
    best_wheel,
    describe_pythons,
    fits,
    fits_platform,
    marker_values,
    worker_pythons,
)
from registry.project.lock import LockedRelease, Package
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.observer import Observer

_BOOT = Path(worker.__file__).with_name("boot.py")
_BYTECODE_CHECKER = Path(__file__).with_name("bytecode.py")
# numpy makes a new array at every step. Left alone, glibc hands large ones back to the system,
# and an oracle then spends a fifth of its time on getting their pages again.
_KEEP_FREED_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
}


class NoWheelError(UnavailableError):
    """The release has no wheel for this platform."""


class NotInstalledError(UnavailableError):
    """An interpreter does not have the backend."""


class NoPythonError(UnavailableError):
    """No interpreter here can install the release."""


@dataclass(frozen=True)
class Environment:
    """Where a release is installed, and the command that starts its worker."""

    backend: str
    version: str
    python: Path
    python_version: str
    key: str | None = None
    """A digest of the content; None if that can change unseen."""
    path: tuple[str, ...] = ()
    """Folders to add to ``sys.path``."""
    base_python: Path | None = None
    """The interpreter from which a managed environment is built."""
    packages: tuple[Package, ...] = ()
    """A managed environment's locked packages, each with only the wheels that fit."""
    dependencies: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The versions of the packages that the backend runs beside."""
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What its worker gets besides the usual variables."""

    def __str__(self) -> str:
        return f"{self.backend} {self.version}"

    @property
    def managed(self) -> bool:
        """Whether it is built from a lock, unlike the host's and the user's own."""
        return self.base_python is not None

    @property
    def folder(self) -> Path:
        """The folder of a managed environment."""
        return self.python.parent.parent

    @property
    def command(self) -> list[str]:
        """The arguments that start a worker. Any that are appended reach ``worker/boot.py``."""
        if self.managed:
            return [str(self.python), str(_BYTECODE_CHECKER), str(_BOOT)]
        return [str(self.python), str(_BOOT)]

    def wheels_of(self, project: str) -> tuple[str, ...]:
        """Return the hash of the backend's wheel; none unless the environment is managed."""
        hashes: list[str] = []
        for package in self.packages:
            if package.name == project:
                hashes.extend(package.wheels.values())
        return tuple(sorted(hashes))


def plan_environment(
    plugin: BackendPlugin, release: LockedRelease, *, offline: bool, observer: Observer
) -> Environment:
    """Choose the interpreter and the wheels for a locked release. Nothing is built yet."""
    minors = _usable_pythons(plugin, release)
    interpreter = find_interpreter(minors, offline=offline, observer=observer)
    if interpreter is None:
        needed = describe_pythons(minors)
        raise NoPythonError(f"it needs Python {needed}, which is not installed here")

    packages, dependencies = [], {}
    for package in _packages_for(release, interpreter.minor, interpreter.version):
        if package.name == plugin.project:
            # Several may fit, and a result must say which one ran.
            suffix = best_wheel(package.wheels, interpreter.minor)
            package = replace(package, wheels={suffix: package.wheels[suffix]})
        else:
            dependencies[package.name] = package.version
        packages.append(package)
    content = []
    for package in packages:
        content.append((package.name, package.version, sorted(package.wheels.values())))
    key = digest(sorted(content), str(interpreter.path), interpreter.build)
    folder = environments_folder() / f"{plugin.name}-{release.version}-{key[:12]}"
    return Environment(
        plugin.name,
        release.version,
        python_in(folder),
        interpreter.version,
        key,
        base_python=interpreter.path,
        packages=tuple(packages),
        dependencies=dependencies,
    )


def host_environment(plugin: BackendPlugin) -> Environment:
    """Describe the host's own packages, for use in a separate process."""
    version = metadata.version(plugin.distribution)
    key = digest(version, _versions_needed_by(plugin.distribution), sys.executable, sys.version)
    python = Path(sys.executable)
    path = tuple(sys.path[1:])
    environment = Environment(plugin.name, version, python, platform.python_version(), key, path)
    return replace(environment, variables=_KEEP_FREED_MEMORY)


def environments_folder() -> Path:
    """Return the folder that holds the managed environments."""
    return cache_folder("environments")


def python_in(folder: Path) -> Path:
    """Return the path of a virtual environment's interpreter."""
    if sys.platform == "win32":
        return folder / "Scripts" / "python.exe"
    return folder / "bin" / "python"


def _versions_needed_by(distribution: str) -> dict[str, str]:
    """Return the installed versions of numpy and of a distribution's direct requirements."""
    versions = {}
    for requirement in ("numpy", *(metadata.requires(distribution) or ())):
        name = re.split(r"[^\w.-]", requirement)[0]
        marker = requirement.partition(";")[2]
        if "extra" not in marker:
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    return versions


def supported_pythons(plugin: BackendPlugin, release: LockedRelease) -> list[int]:
    """Return the minor versions of Python for which the backend itself has a wheel.

    Other platforms' wheels count only if this platform has none.
    """
    suffixes = list(release.package(plugin.project).wheels)
    wheels = list(filter(fits_platform, suffixes)) or suffixes
    declared = SpecifierSet(release.requires_python)
    return [minor for minor in sorted(worker_pythons(wheels)) if f"3.{minor}" in declared]


def _usable_pythons(plugin: BackendPlugin, release: LockedRelease) -> list[int]:
    """Return minor versions of Python for which all the release's packages have a wheel here."""
    if not any(map(fits_platform, release.package(plugin.project).wheels)):
        raise NoWheelError("it has no wheel for this platform")
    supported = supported_pythons(plugin, release)
    if not supported:
        declared = release.requires_python
        raise NoPythonError(f"its wheels for this platform are not for Python {declared}")

    # The running Python is the usual answer, which spares working out the others.
    running = sys.version_info.minor
    if running in supported and not _packages_without_wheels(release, running):
        return [running]
    usable = [minor for minor in supported if not _packages_without_wheels(release, minor)]
    if not usable:
        lacking = ", ".join(_packages_without_wheels(release, supported[0]))
        raise UnavailableError(f"it needs {lacking}, with no wheel for this platform")
    return usable


def _packages_without_wheels(release: LockedRelease, minor: int) -> list[str]:
    packages = _packages_for(release, minor, f"3.{minor}.99")
    return [f"{package.name} {package.version}" for package in packages if not package.wheels]


def _packages_for(release: LockedRelease, minor: int, version: str) -> tuple[Package, ...]:
    """Return the packages that apply to a Python here, each with only the wheels that fit."""
    values = marker_values(version)
    packages = []
    for package in release.packages:
        if package.marker and not Marker(package.marker).evaluate(values):
            continue
        wheels = {tags: sha256 for tags, sha256 in package.wheels.items() if fits(tags, minor)}
        packages.append(replace(package, marker="", wheels=wheels))
    return tuple(packages)
