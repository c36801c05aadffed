"""`registry resolve --check` on a Unity project, against a bare Python start.

python -m benchmarks.unity_resolve
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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


def seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        check = ("-m", "registry", "resolve", "--check")
        commands = [("-c", "pass")]
        commands += [(*check, make_project(Path(scratch, str(n)), n)) for n in (60, 600)]
        rounds = [[seconds(*command) for command in commands] for _ in range(ROUNDS)]
    bare, small, large = map(min, zip(*rounds, strict=True))
    print(f"bare Python   {bare * 1000:4.0f} ms")
    print(f"60 packages   {small * 1000:4.0f} ms  {small / bare:.1f} times bare Python (limit 25)")
    print(f"600 packages  {large * 1000:4.0f} ms  {large / small:.1f} times 60 packages (limit 3)")
    sys.exit(small > 25 * bare or large > 3 * small)


if __name__ == "__main__":
    main()
