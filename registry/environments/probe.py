"""Say which release of a backend this interpreter imports. It runs there, on any Python 3.

The arguments are the backend's distribution and then its variants. The answer is a line of JSON.
"""

import base64
import hashlib
import json
import os
import platform
import re
import sys
from importlib import import_module
from importlib.util import find_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.metadata import Distribution


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def describe(project: str, variants: "list[str]") -> "dict[str, object]":
    """Name the distribution and version that an import gives, and the packages that it needs."""
    from importlib import metadata

    installed = {}  # type: dict[str, Distribution]
    for distribution in metadata.distributions():
        installed.setdefault(normal(str(distribution.metadata["Name"])), distribution)
    family = [
        name
        for name in installed
        if name == project or name in variants or name.startswith(project + "-")
    ]
    module = module_name(project, installed.get(project))
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        owners = [project] if project in installed else []
    else:
        owners = [name for name in family if has_file(installed[name], spec.origin)]
        if len(owners) > 1:  # Each wrote over the other's files, and the later one is whole.
            whole = [name for name in owners if is_whole(installed[name])]
            if not whole:
                return {"problem": " and ".join(owners) + " have overwritten each other's files"}
            owners = whole
        if not owners and project in installed and is_home(installed[project], spec.origin):
            owners = [project]
        if not owners:
            return describe_stray(project, module, spec.origin)
    if not owners:
        return {}
    needed = needs(owners[0], installed)
    return {"name": owners[0], "version": installed[owners[0]].version, "needs": needed}


def describe_stray(project: str, module: str, origin: str) -> "dict[str, object]":
    """Ask a module that belongs to no distribution for its version."""
    try:
        version = re.match(r"\d[\w.+]*", import_module(module).__version__)
    except Exception:
        version = None
    if version is None:
        return {"problem": module + " is imported from " + origin + ", whose release is unknown"}
    return {"name": project, "version": version.group(), "needs": {}}


def module_name(project: str, distribution: "Distribution | None") -> str:
    usual, packages = project.replace("-", "_"), []
    for file in (distribution.files if distribution else None) or ():
        if file.parts[1:] == ("__init__.py",):
            packages.append(file.parts[0])
    return packages[0] if len(packages) == 1 else usual


def has_file(distribution: "Distribution", path: str) -> bool:
    namesakes = [file for file in distribution.files or () if file.name == os.path.basename(path)]
    return os.path.realpath(path) in [os.path.realpath(str(file.locate())) for file in namesakes]


def is_home(distribution: "Distribution", origin: str) -> bool:
    """Return True if a distribution that does not list a module's file still provides it."""
    source = json.loads(distribution.read_text("direct_url.json") or "{}")
    if source.get("dir_info", {}).get("editable"):
        from urllib.request import url2pathname

        folder = url2pathname(source["url"][len("file://") :])
    else:
        folder = str(distribution.locate_file(""))
    return os.path.realpath(origin).startswith(os.path.join(os.path.realpath(folder), ""))


def is_whole(distribution: "Distribution") -> bool:
    for file in distribution.files or ():
        if file.hash and file.parts[0] != ".." and os.path.exists(str(file.locate())):
            found = hashlib.new(file.hash.mode, file.read_binary()).digest()
            if base64.urlsafe_b64encode(found).decode().rstrip("=") != file.hash.value:
                return False
    return True


def needs(name: str, installed: "dict[str, Distribution]") -> "dict[str, str]":
    """Return the versions of numpy and of all that a distribution requires, at any depth."""
    versions = {}  # type: dict[str, str]
    waiting = [name, "numpy"]
    while waiting:
        found = waiting.pop()
        if found in installed and found not in versions:
            versions[found] = installed[found].version
            for requirement in installed[found].requires or ():
                if "extra" not in requirement.partition(";")[2]:
                    waiting.append(normal(re.split(r"[^\w.-]", requirement)[0]))
    del versions[name]
    return versions


if __name__ == "__main__":
    answer = describe(sys.argv[1], sys.argv[2:]) if sys.version_info >= (3, 10) else {}
    print()
    print(json.dumps([sys.executable, platform.python_version(), answer]))
