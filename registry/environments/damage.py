"""Compare a built environment with its lock, and with the hashes in its wheels' RECORD files.

File times are not compared, so that a cache which CI has restored can still be used.
"""

import base64
import csv
import hashlib
import os
import sys
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from registry.environments.environment import Environment, python_in
from registry.support.processes import check_interrupted

Differences = dict[str, str]
"""What is wrong, in words, each with the hash that the file now has, if any."""

_CHUNK_BYTES = 2**18
# Without this line, Python would import the system's packages.
_ISOLATION = b"include-system-site-packages = false"


def compare_packages(environment: Environment, folder: Path) -> Differences:
    """Check that the folder has its interpreter and exactly the locked packages. This is quick."""
    differences = {}
    if not os.access(python_in(folder), os.X_OK) or not python_in(folder).is_file():
        differences["its interpreter is missing"] = ""
    if _ISOLATION not in read_or_empty(folder / "pyvenv.cfg"):
        differences["pyvenv.cfg has changed"] = ""

    locked = {_spelled(package.name, package.version) for package in environment.packages}
    installed = set()
    for info in _site_packages(environment, folder).glob("*.dist-info"):
        name, _, version = info.stem.rpartition("-")
        installed.add(_spelled(name, version))
    for name, version in sorted(locked - installed):
        differences[f"{name} {version} is missing"] = ""
    for name, version in sorted(installed - locked):
        differences[f"{name} {version} was added"] = ""
    return differences


def compare_files(environment: Environment, folder: Path) -> Differences:
    """Check the packages, and then hash every file that their wheels list."""
    differences = compare_packages(environment, folder)
    site = _site_packages(environment, folder)

    listed: dict[str, list[str]] = {}  # Two packages may bring the same path.
    for info in sorted(site.glob("*.dist-info")):
        hashes = _read_record(info / "RECORD")
        if f"{info.name}/METADATA" not in hashes:
            differences[f"{info.name}/RECORD is incomplete"] = ""
        for path, listed_hash in hashes.items():
            listed.setdefault(path, []).append(listed_hash)

    for path, listed_hashes in listed.items():
        check_interrupted()
        try:
            found = _sha256(f"{site}/{path}")
        except (OSError, ValueError):
            differences[f"{path} is missing"] = ""
            continue
        if not any(_matches(listed_hash, found) for listed_hash in listed_hashes):
            differences[f"{path} has changed"] = found.hex()
    return differences


def read_or_empty(path: Path) -> bytes:
    """Return a file's content, or nothing if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _site_packages(environment: Environment, folder: Path) -> Path:
    if sys.platform == "win32":
        return folder / "Lib" / "site-packages"
    minor = environment.python_version.split(".")[1]
    return folder / "lib" / f"python3.{minor}" / "site-packages"


def _spelled(name: str, version: str) -> tuple[str, str]:
    """Spell a package the same way, whether a lock or a folder's name gives it."""
    return canonicalize_name(name), canonicalize_version(version, strip_trailing_zero=False)


def _read_record(record: Path) -> dict[str, str]:
    """Return the files that a RECORD lists, with their hashes. A broken one lists nothing."""
    hashes = {}
    try:
        for row in csv.reader(record.read_text("utf-8").splitlines()):
            # Workers replace any bytecode that a wheel brings.
            if len(row) > 1 and not row[0].endswith("/") and "__pycache__" not in row[0]:
                hashes[row[0].replace("\\", "/")] = row[1]
    except (OSError, ValueError, csv.Error):
        return {}
    return hashes


def _sha256(path: str) -> bytes:
    # Most of the thousands of files are small: a Path or a buffer would cost more than the hash.
    sha256 = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while chunk := file.read(_CHUNK_BYTES):
            sha256.update(chunk)
    return sha256.digest()


def _matches(listed_hash: str, found: bytes) -> bool:
    algorithm, _, value = listed_hash.partition("=")
    if algorithm != "sha256":
        return True
    # The standard asks for base64, but some tools write hexadecimal.
    return value.rstrip("=") in (base64.urlsafe_b64encode(found).decode().rstrip("="), found.hex())
