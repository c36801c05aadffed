"""A package's own package.json, and the typed fields that it shares with a manifest."""

from pathlib import Path
from typing import Any

from registry.packages.unity.assets import is_imported
from registry.packages.unity.jsonfile import Document, Keys
from registry.packages.unity.specifiers import NAME, NAME_FIX
from registry.support.findings import Finding

PACKAGE_JSON = "package.json"
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


class Fields:
    """Typed access to a document. What is malformed goes into ``findings`` and reads as absent."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.findings: list[Finding] = list(document.findings)
        self.dependencies = self._dependencies()

    def get(self, keys: Keys, kind: type, *, required: bool = False) -> Any:
        value: Any = self.document.value or {}
        for key in keys[:-1]:
            value = value[key]
        label = next(key for key in reversed(keys) if isinstance(key, str))
        if isinstance(value, dict) and keys[-1] not in value:
            if required and self.document.value is not None:
                self.report("invalid-field", keys, f"{label!r} is missing", "Add it.")
            return None
        if isinstance(value[keys[-1]], kind):
            return value[keys[-1]]
        subject = repr(label) if label == keys[-1] else f"each item of {label!r}"
        self.report("invalid-field", keys, f"{subject} must be {_KINDS[kind]}", "Change the value.")
        return None

    def items(self, keys: Keys, kind: type) -> dict[int, Any]:
        """Return the well-formed items of a list, by index."""
        found = {}
        for index in range(len(self.get(keys, list) or ())):
            item = self.get((*keys, index), kind)
            if item is not None:
                found[index] = item
        return found

    def _dependencies(self) -> dict[str, str]:
        found = {}
        for name in self.get(("dependencies",), dict) or {}:
            keys = ("dependencies", name)
            if not NAME.fullmatch(name):
                self.report("invalid-name", keys, f"{name!r} is not a package name", NAME_FIX)
            elif (text := self.get(keys, str)) is not None:
                found[name] = text
        return found

    def report(self, rule: str, keys: Keys, message: str, fix: str) -> None:
        self.findings.append(self.document.finding(rule, keys, message, fix))


class Package(Fields):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.name: str = self.get(("name",), str, required=True) or ""


def find_package_json(folder: Path) -> Path | None:
    """Return a folder's package.json, in whatever letter case it was saved."""
    try:
        names = [path.name for path in folder.iterdir() if path.name.lower() == PACKAGE_JSON]
    except (OSError, ValueError):
        return None
    return folder / max(names) if names else None


def embedded_files(packages: Path) -> list[Path]:
    """Return the package.json of each folder directly in Packages that Unity does not hide."""
    folders = [folder for folder in sorted(packages.iterdir()) if is_imported(folder.name)]
    return list(filter(None, map(find_package_json, folders)))
