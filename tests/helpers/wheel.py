"""The project as a wheel, built from the working tree as it is now."""

import shutil
import subprocess
import sys
from pathlib import Path

import uv

from registry.environments.environment import python_in

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def snapshot(folder):
    """Make ``folder`` a repository of the working tree, with no build left over in it."""
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, folder / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)
    return folder


def build_wheel(source):
    run(uv.find_uv_bin(), "build", "--wheel", "--python", sys.executable, cwd=source)
    return next(source.glob("dist/*.whl"))


def install(folder, *packages):
    """Make an environment with ``packages`` in ``folder``, and return its scripts' folder."""
    run(uv.find_uv_bin(), "venv", "--python", sys.executable, folder)
    run(uv.find_uv_bin(), "pip", "install", "--python", python_in(folder), *packages)
    return python_in(folder).parent
