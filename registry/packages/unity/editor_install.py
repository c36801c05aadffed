"""Read the built-in and minimum versions of packages from an installed Editor."""

import json
import os
from contextlib import suppress
from pathlib import Path

from registry.errors import InputError
from registry.packages.unity import versions
from registry.packages.unity.editor_table import Fact
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.lock import Entry
from registry.packages.unity.package import Package, embedded_files
from registry.packages.unity.versions import EditorVersion

VARIABLE = "REGISTRY_UNITY_EDITOR"
_CONTENTS = ("Editor/Data", "Unity.app/Contents", "Data", "Contents")


def installed_facts(version: EditorVersion | None) -> dict[str, Fact] | None:
    """Return the facts of that Editor version by package, or None if it is not installed."""
    if chosen := os.environ.get(VARIABLE, "").strip():
        if folder := _package_manager(Path(chosen)):
            return _read(folder)
        hint = f"{VARIABLE} must name the folder that holds Editor or Unity.app."
        raise InputError("no Unity Editor is installed here", file=chosen, hint=hint)
    if version is None:
        return None
    for hub in _hub_folders():
        if folder := _package_manager(hub / str(version)):
            return _read(folder)
    return None


def _hub_folders() -> list[Path]:
    home = Path.home()
    systems = (home, Path("/Applications"), Path(os.environ.get("PROGRAMFILES", home)))
    folders = [system / "Unity/Hub/Editor" for system in systems]
    for settings in (".config", "Library/Application Support", "AppData/Roaming"):
        file = home / settings / "UnityHub/secondaryInstallPath.json"
        with suppress(OSError, ValueError, TypeError):
            moved = json.loads(file.read_bytes())
            if moved:
                folders.append(Path(moved))
    return folders


def _package_manager(editor: Path) -> Path | None:
    for contents in _CONTENTS:
        folder = editor / contents / "Resources/PackageManager"
        if (folder / "BuiltInPackages").is_dir():
            return folder
    return None


def _read(folder: Path) -> dict[str, Fact]:
    table = Document.read(folder / "Editor/manifest.json").strict().get("packages")
    rows = table if isinstance(table, dict) else {}
    minimums = _column(rows, "minimumVersion")
    packages = [Package(Document.read(file)) for file in embedded_files(folder / "BuiltInPackages")]
    shipped = {package.name: str(package.document.strict().get("version")) for package in packages}
    # A feature set asks for "default", and the lock has the version that this stands for.
    defaults = minimums | _column(rows, "version") | shipped
    facts = {name: Fact(minimum=minimum) for name, minimum in minimums.items()}
    for package in packages:
        needs = {
            name: defaults.get(name, text) if text == "default" else text
            for name, text in package.dependencies.items()
        }
        facts[package.name] = Fact(Entry(shipped[package.name], "builtin", needs))
    return facts


def _column(rows: dict[str, object], key: str) -> dict[str, str]:
    cells = {name: str(row.get(key)) for name, row in rows.items() if isinstance(row, dict)}
    return {name: text for name, text in cells.items() if versions.parse(text)}
