"""What project manifests and package.json files have in common."""

from typing import Any

from registry.hooks.ecosystems import Fault
from registry.packages.unity.jsonfile import Document, Keys
from registry.packages.unity.specifiers import NAME, NAME_FIX

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


class Fields:
    """Typed access to a document. What is malformed goes into ``faults`` and reads as absent."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.faults: list[Fault] = list(document.faults)
        self.dependencies = self._dependencies()

    def get(self, keys: Keys, kind: type, *, required: bool = False) -> Any:
        value: Any = self.document.value or {}
        for key in keys[:-1]:
            value = value[key]
        label = next(key for key in reversed(keys) if isinstance(key, str))
        if isinstance(value, dict) and keys[-1] not in value:
            if required and self.document.value is not None:
                self.report("invalid-field", keys, f"{label!r} is missing", "Add it.")
            return None
        if isinstance(value[keys[-1]], kind):
            return value[keys[-1]]
        subject = repr(label) if label == keys[-1] else f"each item of {label!r}"
        self.report("invalid-field", keys, f"{subject} must be {_KINDS[kind]}", "Change the value.")
        return None

    def items(self, keys: Keys, kind: type) -> dict[int, Any]:
        """The well-formed items of a list, by index."""
        indexes = range(len(self.get(keys, list) or ()))
        return {i: item for i in indexes if (item := self.get((*keys, i), kind)) is not None}

    def _dependencies(self) -> dict[str, str]:
        found = {}
        for name in self.get(("dependencies",), dict) or {}:
            keys = ("dependencies", name)
            if not NAME.fullmatch(name):
                self.report("invalid-name", keys, f"{name!r} is not a package name", NAME_FIX)
            elif (text := self.get(keys, str)) is not None:
                found[name] = text
        return found

    def report(self, rule: str, keys: Keys, message: str, fix: str) -> None:
        self.faults.append(self.document.fault(rule, keys, message, fix))
