"""Rewrite a result's paths so that they hold in any checkout of the project."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from registry.results.result import Result
from registry.support.home import cache_folder, data_folder
from registry.support.paths import relative_path
from registry.support.wording import portable_line

_MODEL_COMMANDS = ("check-model", "bench")
# Each option that takes a path, and the key of a ``[[models]]`` entry that has the same path.
_PATH_OPTIONS = {
    "--inputs": "inputs",
    "--expected": "expected",
    "--demo": "demo",
    "--prefab": "prefab",
    "--python": "",
    "-c": "",
}
_WINDOWS_WORD = re.compile(r'"((?:[^"]|"")*)"|(\S+)')


def rerun_from_root(result: Result, root: Path) -> Result:
    """Make the result's command work from the project's root, wherever the check ran."""
    detail = result.detail.copy()
    folder = root / str(detail.pop("folder", "."))
    words = _words(result)
    named = _request_paths(result)
    rewritten = list(words)
    for position in range(2, len(words)):
        before, word = words[position - 1], words[position]
        key = "path" if position == 2 and before in _MODEL_COMMANDS else _PATH_OPTIONS.get(before)
        if key is None:
            continue
        if named.get(key):
            path = named[key].pop(0)
        elif before == "--python" and Path(word).name == word:
            continue  # It is looked up on PATH.
        else:
            path = relative_path(folder / word, root)
        rewritten[position] = f"./{path}" if path.startswith("-") else path
    rerun = result.rerun if rewritten == words else portable_line(rewritten)
    return replace(result, rerun=rerun, detail=detail)


def _words(result: Result) -> list[str]:
    """Split the command as the shell that it was written for would."""
    if not re.search("['\"]", result.rerun):
        return result.rerun.split()
    if result.platform.startswith("win"):
        found = _WINDOWS_WORD.findall(result.rerun)
        return [quoted.replace('""', '"') or bare for quoted, bare in found]
    with suppress(ValueError):
        return shlex.split(result.rerun)
    return []


def _request_paths(result: Result) -> dict[str, list[str]]:
    """List the files of a model's check by key. These start from the root on any machine."""
    request = result.detail.get("request")
    paths = {}
    for key in ("path", *_PATH_OPTIONS.values()):
        value = request.get(key) if isinstance(request, dict) else None
        listed = value if isinstance(value, list) else [value]
        paths[key] = [path for path in listed if isinstance(path, str)]
    return paths


class PathHider:
    """Takes this machine's absolute paths out of text that other people will read."""

    def __init__(self, root: Path, results: Iterable[Result] = ()) -> None:
        """Prepare for the project's folder, the user's folders and the files of those results."""
        names = {
            Path(tempfile.gettempdir()): "$TMPDIR",
            Path(os.path.expanduser("~")): "~",  # noqa: PTH111 (never raises)
            Path(sys.prefix): "$PYTHON_PREFIX",
            cache_folder("any").parent: "$REGISTRY_HOME/cache",
            data_folder(): "$REGISTRY_HOME",
            root: ".",
        }
        outside: set[str] = set()
        for result in results:
            if "request" in result.detail:
                for paths in _request_paths(result).values():
                    outside.update(path for path in paths if path.startswith("../"))
        for path in outside:
            names[Path(os.path.normpath(root / path))] = path

        self._names = {}
        for folder, name in names.items():
            if folder != folder.parent:
                self._names[str(folder)] = self._names[folder.as_posix()] = name
        longest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.-])({longest_first})(?:([/\\])|(?![\w-]))")

    def text(self, text: str) -> str:
        return self._pattern.sub(self._replacement, text)

    def result(self, result: Result) -> Result:
        return replace(
            result,
            subject=self.text(result.subject),
            message=self.text(result.message),
            rerun=self.text(result.rerun),
            options=self.within(dict(result.options)),
            detail=self.within(result.detail),
        )

    def _replacement(self, match: re.Match[str]) -> str:
        name, separator = self._names[match[1]], match[2] or ""
        return "" if name == "." and separator else name + separator

    def within(self, value: Any) -> Any:
        """Hide the paths in every string of some JSON data."""
        if isinstance(value, str):
            return self.text(value) if "/" in value or "\\" in value else value
        if isinstance(value, list):
            return [self.within(item) for item in value]
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        return value
