"""A package's own package.json."""

from pathlib import Path

from registry.packages.unity.fields import Fields
from registry.packages.unity.jsonfile import Document

PACKAGE_JSON = "package.json"
PACKAGE_JSON_LIMIT = 2**20


class Package(Fields):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.name: str = self.get(("name",), str, required=True) or ""


def find_package_json(folder: Path) -> Path | None:
    """A folder's package.json, in whatever letter case it was saved."""
    try:
        names = [path.name for path in folder.iterdir() if path.name.lower() == PACKAGE_JSON]
    except (OSError, ValueError):
        return None
    return folder / max(names) if names else None


def embedded_files(packages: Path) -> list[Path]:
    """The package.json of each folder directly in Packages that Unity does not hide."""
    folders = [f for f in sorted(packages.iterdir()) if f.name[0] != "." and f.name[-1] != "~"]
    return [file for folder in folders if (file := find_package_json(folder))]
