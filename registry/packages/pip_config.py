"""Read pip's settings from its variables and files. pip itself need not be installed."""

import configparser
import os
import sys
from pathlib import Path

from registry.errors import InputError
from registry.support.files import is_readable, read_text


class _Parser(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        """pip takes ``index-url``, ``Index_URL`` and ``--index-url`` for one option."""
        return optionstr.lower().replace("_", "-").removeprefix("--")


def pip_setting(name: str) -> str | None:
    """The value that ``pip install`` would use for an option such as ``index-url``."""
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_"), "").strip():
        return value
    parser = _Parser(strict=False)
    for path in filter(is_readable, _files()):
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            # The parser's own message quotes the line, which may hold a password.
            line = getattr(error, "lineno", None)
            raise InputError("not a valid pip configuration", file=path, line=line) from None
    for section in ("install", "global"):
        if value := parser.get(section, name, fallback="").strip():
            return value
    return None


def _files() -> list[Path]:
    """In pip's order: later files win."""
    import platformdirs

    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    windows = sys.platform == "win32"
    name = "pip.ini" if windows else "pip.conf"
    system = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    folders = [Path(folder) for folder in system.split(os.pathsep)]
    if not windows:
        folders.append(Path("/etc"))
    if not (chosen and Path(chosen).exists()):
        folders.append(Path.home() / ("pip" if windows else ".pip"))
        if sys.platform == "darwin":
            folders.append(Path.home() / ".config" / "pip")
        folders.append(platformdirs.user_config_path("pip", appauthor=False, roaming=True))
    folders.append(Path(os.environ.get("VIRTUAL_ENV") or sys.prefix))
    files = [folder / name for folder in folders]
    return [*files, Path(chosen)] if chosen else files
