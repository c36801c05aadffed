"""What an installed Editor says about its packages."""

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
    """Every fact that this Editor version has; None if it is not installed."""
    if chosen := os.environ.get(VARIABLE, "").strip():
        if folder := _package_manager(Path(chosen)):
            return _read(folder)
        hint = f"{VARIABLE} must name the folder that holds Editor or Unity.app."
        raise InputError("no Unity Editor is installed here", file=chosen, hint=hint)
    for hub in _hub_folders() if version else ():
        if folder := _package_manager(hub / str(version)):
            return _read(folder)
    return None


def _hub_folders() -> list[Path]:
    home = Path.home()
    systems = (home, Path("/Applications"), Path(os.environ.get("PROGRAMFILES", home)))
    folders = [system / "Unity/Hub/Editor" for system in systems]
    for settings in (".config", "Library/Application Support", "AppData/Roaming"):
        with suppress(OSError, ValueError, TypeError):
            moved = json.loads(
                (home / settings / "UnityHub/secondaryInstallPath.json").read_bytes()
            )
            folders += [Path(moved)] if moved else []
    return folders


def _package_manager(editor: Path) -> Path | None:
    folders = (editor / contents / "Resources/PackageManager" for contents in _CONTENTS)
    return next((folder for folder in folders if (folder / "BuiltInPackages").is_dir()), None)


def _read(folder: Path) -> dict[str, Fact]:
    facts = {}
    table = Document.read(folder / "Editor/manifest.json").strict().get("packages")
    for name, row in table.items() if isinstance(table, dict) else ():
        if isinstance(row, dict) and versions.parse(str(row.get("minimumVersion"))):
            facts[name] = Fact(minimum=row["minimumVersion"])
    for file in embedded_files(folder / "BuiltInPackages"):
        package = Package(Document.read(file))
        version = str(package.document.strict().get("version"))
        facts[package.name] = Fact(Entry(version, "builtin", package.dependencies))
    return facts
