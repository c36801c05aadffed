"""An app's environment, which lasts for one run of its command."""

import os
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from registry.environments.environment import python_in

_WITNESS = Path(__file__).with_name("witness.py")
_SOURCE_FOLDERS = ("src", ".", "lib", "python")
# These would lead Python or an installer back to the user's own environment.
_DROPPED = ("PYTHONHOME", "CONDA_PREFIX", "UV_PYTHON", "UV_SYSTEM_PYTHON", "__PYVENV_LAUNCHER__")


@dataclass(frozen=True)
class AppEnvironment:
    folder: Path

    @property
    def python(self) -> Path:
        return python_in(self.folder)

    @property
    def has_imported_backend(self) -> bool:
        return self._mark.exists()

    def versions(self) -> dict[str, str]:
        """Return the version of each package that is installed now."""
        return {name: found.version for name, found in self._distributions().items()}

    def watch(self, backend: str, source_folders: Sequence[Path]) -> None:
        """Have each interpreter note an import of the backend, and look in those folders."""
        modules = set()
        for file in self._distributions()[backend].files or ():
            name = file.parts[0].partition(".")[0]
            if name.isidentifier():
                modules.add(name)
        shutil.copyfile(_WITNESS, self._packages / "_registry_witness.py")
        arguments = sorted(modules), str(self._mark), list(map(str, source_folders))
        line = f"import _registry_witness; _registry_witness.start{arguments!a}\n"
        (self._packages / "00-registry.pth").write_text(line, "ascii")

    def variables(self, backends: Mapping[str, str]) -> dict[str, str]:
        """Return the user's variables, with this environment in place of any that is active."""
        variables = {name: value for name, value in os.environ.items() if name not in _DROPPED}
        path = [str(self.python.parent)]
        for folder in os.get_exec_path():
            if not os.path.lexists(Path(folder).parent / "pyvenv.cfg"):
                path.append(folder)
        return {
            **variables,
            **backends,
            "PATH": os.pathsep.join(path),
            "VIRTUAL_ENV": str(self.folder),
            "PIP_PYTHON": str(self.python),
            # `uv run` then uses this environment, and leaves it and the lock as they are.
            "UV_PROJECT_ENVIRONMENT": str(self.folder),
            "UV_NO_SYNC": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "TOX_ENV_DIR": str(self.folder),  # pytest keeps its cache there.
        }

    @property
    def _mark(self) -> Path:
        return self.folder / "imported"

    @property
    def _packages(self) -> Path:
        found = self.folder.glob("lib/python*/site-packages")
        return next(found, self.folder / "Lib" / "site-packages")

    def _distributions(self) -> dict[str, metadata.Distribution]:
        found: dict[str, metadata.Distribution] = {}
        for path in self._packages.glob("*.dist-info"):
            found[canonicalize_name(path.name.partition("-")[0])] = metadata.Distribution.at(path)
        return found


def wheel_metadata(wheel: Path) -> metadata.PackageMetadata:
    """Read a wheel's name and requirements."""
    with zipfile.ZipFile(wheel) as archive:
        folders = zipfile.Path(archive).iterdir()
        folder = next(path for path in folders if path.name.endswith(".dist-info"))
        return metadata.PathDistribution(folder).metadata


def source_folder(project: Path, wheel: Path) -> Path | None:
    """Return the folder from which an editable install would import all that a wheel has.

    There is none if the build compiles or generates code.
    """
    with zipfile.ZipFile(wheel) as archive:
        code = [name for name in archive.namelist() if name.endswith((".py", ".so", ".pyd"))]
    for name in _SOURCE_FOLDERS:
        if code and all((project / name / file).is_file() for file in code):
            return project / name
    return None
