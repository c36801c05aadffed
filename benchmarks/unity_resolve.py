"""`registry resolve --check` on a Unity project, against a bare Python start."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import fastest, holds

ROUNDS = 15


def make_project(folder: Path, size: int) -> Path:
    """A tenth of the packages are direct, and each package asks for up to three others."""
    direct = size // 10
    names = [f"com.unity.package{number:04}" for number in range(size)]
    entries = {}
    for number, name in enumerate(names):
        depth, column = divmod(number, direct)
        below = [(depth + 1) * direct + (column + step) % direct for step in range(3)]
        entries[name] = {
            "version": f"1.{number}.0",
            "depth": depth,
            "source": "registry",
            "dependencies": {names[each]: f"1.{each}.0" for each in below if each < size},
            "url": "https://packages.unity.com",
        }
    asked = {name: entries[name]["version"] for name in names[:direct]}
    for path, text in {
        "Packages/manifest.json": json.dumps({"dependencies": asked}, indent=2),
        "Packages/packages-lock.json": json.dumps({"dependencies": entries}, indent=2),
        "ProjectSettings/ProjectVersion.txt": "m_EditorVersion: 2022.3.10f1\n",
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        check = [sys.executable, "-m", "registry", "resolve", "--check"]
        commands = {
            "bare": [sys.executable, "-c", "pass"],
            "small": [*check, make_project(Path(scratch, "small"), 60)],
            "large": [*check, make_project(Path(scratch, "large"), 600)],
        }
        seconds = fastest(commands, ROUNDS)
    verdicts = [
        holds("60 packages / bare Python", seconds["small"], seconds["bare"], most=25),
        holds("600 packages / 60 packages", seconds["large"], seconds["small"], most=3),
    ]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
