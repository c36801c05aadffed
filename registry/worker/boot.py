"""The script that a worker starts with. It imports nothing of ours until it has been told where.

The host's packages are reached one by one through a finder, so the host's site-packages, with
its own numpy and backends, is never on the worker's path.
"""

import sys

del sys.path[0]  # This folder, whose modules would shadow others.

import gc
import json
import os
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

GREETING = b"\n-- registry worker --\n"


class HostPackages:
    def __init__(self, origins: dict[str, str | list[str]]) -> None:
        self.origins = origins

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.origins:
            return None
        if isinstance(origin := self.origins[name], str):
            return spec_from_file_location(name, origin)
        namespace = ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = origin
        return namespace


def main() -> None:
    # The protocol moves to private descriptors. What a backend prints then goes to the log, and
    # what it reads is empty.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    replies.write(GREETING)
    replies.flush()

    gc.disable()  # Until the backend is imported.
    packages = HostPackages(json.loads(sys.argv[1]))
    sys.meta_path.insert(0, packages)
    from registry.worker.loop import serve

    serve(requests, replies, packages.origins)


if __name__ == "__main__":
    main()
