"""Read pip's settings from its variables and files. pip itself need not be installed."""

import configparser
import os
import re
import sys
from pathlib import Path

from registry.errors import InputError
from registry.support.files import is_readable, read_text

PIP_CONFIG_LIMIT = 2**15
_BLANKS = re.compile(r"([^\S\n]{64})[^\S\n]+")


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
        if len(text := read_text(path)) > PIP_CONFIG_LIMIT:
            raise InputError(f"larger than the limit of {PIP_CONFIG_LIMIT >> 10} KiB", file=path)
        try:
            # configparser takes a minute over a line with some thousands of spaces in it.
            parser.read_string(_BLANKS.sub(r"\1", text))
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
    files = [folder / name for folder in (*folders, Path(sys.prefix))]
    return [*files, Path(chosen)] if chosen else files
