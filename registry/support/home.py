"""Where state lives: under ``REGISTRY_HOME``, or else in the user's platform folders."""

import os
from pathlib import Path

_APPLICATION = "backend-registry"


def cache_folder(name: str) -> Path:
    """Return a folder for things that can be made again."""
    if home := _chosen_home():
        return home / "cache" / name
    import platformdirs

    return platformdirs.user_cache_path(_APPLICATION, appauthor=False) / name


def data_folder() -> Path:
    """Return the folder for things that cannot be made again, such as the history."""
    if home := _chosen_home():
        return home
    import platformdirs

    return platformdirs.user_data_path(_APPLICATION, appauthor=False)


def _chosen_home() -> Path | None:
    home = os.environ.get("REGISTRY_HOME", "").strip()
    return Path(home).expanduser().absolute() if home else None
