"""Make unity-editors.json from what public locks show about each Editor.

    python manifests/make_unity_editors.py editors.json

The input maps each Editor version to ``builtin`` (name to version and dependencies), ``minimum``
(name to version) and ``from_registry`` (names). The output lists the Editors once, oldest first,
and for each package every distinct fact with the places in that list where it was seen.
"""

import json
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

from registry.packages.unity.versions import EditorVersion


def compact(editors: dict[str, Any]) -> str:
    order = [each.text for each in sorted(filter(None, map(EditorVersion.parse, editors)))]
    strays = _strays(editors)
    seen: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, editor in enumerate(editors[text] for text in order):
        facts: dict[str, Any] = {name: {} for name in editor["from_registry"]}
        facts |= {name: {"minimum": version} for name, version in editor["minimum"].items()}
        for name, fact in (facts | editor["builtin"]).items():
            if name.startswith("com.unity.") and (order[place], name) not in strays:
                seen[name][json.dumps(fact)].append(place)
    packages = {
        name: [{"in": _ranges(places), **json.loads(fact)} for fact, places in seen[name].items()]
        for name in sorted(seen)
    }
    lines = ",\n".join(f"{_tight(name)}:{_tight(facts)}" for name, facts in packages.items())
    return f'{{"editors":{_tight(order)},\n"packages":{{\n{lines}\n}}}}\n'


def _strays(editors: dict[str, Any]) -> set[tuple[str, str]]:
    """Built-ins whose major version is a minority in their Editor's year.minor line.

    They come from locks that were committed beside another Editor's ProjectVersion.txt.
    """
    lines: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for text, editor in editors.items():
        for name, fact in editor["builtin"].items():
            lines[(name, *text.split(".")[:2])][text] = fact["version"].partition(".")[0]
    return {
        (text, name)
        for (name, *_), majors in lines.items()
        for text, major in majors.items()
        if 2 * list(majors.values()).count(major) < len(majors)
    }


def _ranges(places: list[int]) -> str:
    """[1, 2, 3, 7] as "1-3 7"."""
    runs = [[p for _, p in run] for _, run in groupby(enumerate(places), lambda x: x[1] - x[0])]
    return " ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _tight(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    table = compact(json.loads(Path(sys.argv[1]).read_bytes()))
    Path(__file__).with_name("unity-editors.json").write_bytes(table.encode())
