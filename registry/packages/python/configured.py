"""What pip's and uv's own settings add to the places and releases that a project's files allow."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from registry.packages.pip_config import pip_setting
from registry.packages.python.pinning.demands import CONFIGURED, Source, wheel_named
from registry.packages.uv_config import uv_extra_indexes, uv_index, uv_setting
from registry.support.urls import as_address, is_index, local_path, without_credentials

_YES = ("1", "true", "t", "yes", "y", "on")


def pip_sources(own: Sequence[Source]) -> list[Source]:
    """List where else pip looks, if a project's files name the sources ``own``."""
    sources = []
    # A file's --index-url or --no-index replaces every index in pip's settings.
    if CONFIGURED in own and not _is_on("no-index"):
        addresses = (pip_setting("extra-index-url") or "").split()
        if uv_index():  # That is then the default index, and pip may have another.
            addresses += (pip_setting("index-url") or "").split()
        sources += [Source("index", as_address(address, Path())) for address in addresses]
    for place in (pip_setting("find-links") or "").split():
        sources.append(
            Source("wheel" if wheel_named(place) else "links", as_address(place, Path()))
        )
    return _new(sources, own)


def uv_sources(own: Sequence[Source]) -> list[Source]:
    """List where else uv looks, in its order, if a project's files name the sources ``own``."""
    takes_indexes = any(source.kind == "index" for source in own)
    sources = []
    for table in uv_extra_indexes():
        if table.get("format") == "flat":
            sources.append(Source("links", table["url"]))
        elif takes_indexes:
            sources.append(Source("index", table["url"]))
    return _new(sources, own)


def overruling_default(own: Sequence[Source]) -> list[Source]:
    """Return uv's default index, if uv would take it in place of a file's ``--index-url``."""
    default = uv_index()
    if default is None or CONFIGURED in own or any(source.is_final for source in own):
        return []
    if all(source.kind != "index" for source in own):
        return []
    return [Source("index", as_address(default[1], Path()))]


def takes_prereleases() -> bool:
    """Return True if pip or uv is set up to install pre-releases."""
    return _is_on("pre") or (os.environ.get("UV_PRERELEASE") or uv_setting("prerelease")) == "allow"


def _is_on(option: str) -> bool:
    return (pip_setting(option) or "").lower() in _YES


def _new(sources: Iterable[Source], own: Sequence[Source]) -> list[Source]:
    """Drop the sources that are asked anyway, and those that do not exist, as installers do."""
    seen = {_place(source.address) for source in own}
    default = uv_index()
    if default and CONFIGURED in own:
        seen.add(_place(as_address(default[1], Path())))
    kept = []
    for source in sources:
        address = source.address
        is_gone = address.startswith("file:") and not os.path.exists(local_path(address))  # noqa: PTH110
        if is_index(address) and not is_gone and _place(address) not in seen:
            seen.add(_place(address))
            kept.append(source)
    return kept


def _place(address: str) -> str:
    return without_credentials(address).rstrip("/")
