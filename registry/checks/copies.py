"""Tie the recorded copy of an edited model to the files that the program made it from.

Their digests are kept beside the copy, by the paths that a manifest would give them.
"""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from registry.errors import InputError
from registry.project import SAMPLES_FOLDER
from registry.project.packaged import locate_model
from registry.support.digests import file_digest
from registry.support.files import read_text, write_atomically
from registry.support.parsing import load_json

_NAME = "made-from.json"


def write_originals(copy: Path, originals: Mapping[str, Path]) -> None:
    digests = {name: file_digest(path) for name, path in originals.items()}
    write_atomically(copy.with_name(_NAME), json.dumps(digests, indent=2) + "\n")


def changed_originals(copy: Path, reading: Callable[[Path], object] = lambda _: None) -> list[str]:
    """Name the files that have changed or gone since a model was made from them."""
    folder, listing = copy.parent.parent, copy.with_name(_NAME)
    if folder.name != SAMPLES_FOLDER:
        return []
    reading(listing)
    if not os.path.exists(listing):  # noqa: PTH110 (Path.exists can raise)
        return []
    try:
        digests = dict(load_json(read_text(listing)).items())
    except (ValueError, AttributeError):
        raise InputError("it is damaged", file=listing, hint="Record again.") from None
    changed = []
    for name, recorded in digests.items():
        path = locate_model(name, folder.parent)
        reading(path)
        if not os.path.isfile(path) or file_digest(path) != recorded:  # noqa: PTH113
            changed.append(name)
    return changed


def require_current(copy: Path, reading: Callable[[Path], object] = lambda _: None) -> None:
    """Refuse a copy that is no longer what the program would run."""
    if changed := changed_originals(copy, reading):
        raise InputError(
            f"the recording is stale: the program made this from {' and '.join(changed)}, which "
            "has since changed or gone",
            file=copy,
            hint="Record the program again. If it no longer runs this model, remove the entry.",
        )
