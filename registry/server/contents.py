"""The digests of models, kept so that new results do not have every model read again."""

from collections.abc import Hashable
from pathlib import Path

from registry.checks.required import Reading, content_of
from registry.project.model_check import ModelCheck
from registry.server.sharing import Recent
from registry.server.watching import signature


class ModelContents:
    def __init__(self) -> None:
        self._kept = Recent[tuple[str, dict[Path, Hashable]]]()

    def read(self, check: ModelCheck, reading: Reading) -> str:
        """Do as ``content_of`` does, but read the files only if one of them has changed."""
        key = repr(check)
        if key in self._kept:
            content, known = self._kept[key]
            for path in known:
                reading(path)
            if all(signature(path) == known[path] for path in known):
                return content

        signatures: dict[Path, Hashable] = {}

        def note(path: Path) -> None:
            reading(path)
            signatures[path] = signature(path)

        content = content_of(check, note)
        self._kept[key] = content, signatures
        return content
