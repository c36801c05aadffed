"""Install an environment's locked wheels into a folder, with uv."""

from pathlib import Path

from registry.environments.environment import Environment, python_in
from registry.errors import RegistryError
from registry.packages import uv
from registry.packages.python.indexes import Indexes, run_uv
from registry.project.lock import Package
from registry.support.observer import Observer
from registry.support.processes import parallel_map

LARGE_DOWNLOAD = 10**9


def install(
    environment: Environment,
    folder: Path,
    indexes: Indexes,
    observer: Observer,
    *,
    empty_cache: Path | None = None,
) -> None:
    """Create the environment in a folder. Given an ``empty_cache``, uv downloads every wheel."""
    flags = []
    if empty_cache:
        # The user's link mode could be symbolic links, which would go with that cache.
        flags = ["--cache-dir", str(empty_cache), "--link-mode", "hardlink"]
    assert environment.base_python is not None
    create(environment.base_python, folder, *flags)
    try:
        _install_wheels(environment, folder, indexes, flags, offline=True)
    except uv.UvError:
        if indexes.offline:
            raise
        size = _download_size(environment, indexes)
        if size > LARGE_DOWNLOAD:
            observer.note(f"{environment} needs a download of up to {size / 10**9:.1f} GB")
        _install_wheels(environment, folder, indexes, flags, offline=False)


def create(python: Path, folder: Path, *flags: str) -> None:
    """Make an empty virtual environment."""
    command = "venv", "--no-project", "--relocatable", "--python", str(python)
    uv.isolated(*command, *flags, str(folder))


def _install_wheels(
    environment: Environment, folder: Path, indexes: Indexes, flags: list[str], *, offline: bool
) -> None:
    requirements_by_index: dict[str, list[str]] = {}
    for package in environment.packages:
        requirement = f"{package.name}==={package.version}"  # === keeps 2.0+cpu from matching 2.0.
        for wheel_hash in package.wheels.values():
            requirement += f" --hash={wheel_hash}"
        requirements_by_index.setdefault(package.index, []).append(requirement)

    # Bytecode is left to the first worker, which compiles just the modules that it imports.
    command = ["pip", "install", "--python", str(python_in(folder)), "--requirements", "-"]
    command += ["--no-deps", "--require-hashes", "--only-binary", ":all:"]
    for alias, requirements in sorted(requirements_by_index.items()):
        stdin = "\n".join(requirements)
        run_uv([indexes[alias]], *command, *flags, stdin=stdin, offline=offline)


def _download_size(environment: Environment, indexes: Indexes) -> int:
    """Ask the indexes how many bytes the wheels have. An unknown size counts as nothing."""
    from registry.packages.http import Client
    from registry.packages.python.simple import authorization, locked_wheels

    def wheel_size(package: Package) -> int:
        try:
            index = indexes[package.index]
            for wheel in locked_wheels(client, index, package):
                url = wheel.file.url
                credentials = authorization(index, url)
                return wheel.file.size or client.size(url, authorization=credentials) or 0
        except RegistryError:
            pass  # uv is about to meet the same fault, and will name it.
        return 0

    with Client() as client:
        return sum(parallel_map(wheel_size, environment.packages, 8))
