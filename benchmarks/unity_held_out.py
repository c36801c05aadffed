"""Score the Unity resolver on Editors and projects that its table was not learned from.

    python -m benchmarks.unity_held_out CORPUS/unity

Each project is judged with two tables. One is learned from the other repositories' locks, without
the project's own Editor. The other is the bundled one, without any Editor of that repository.
"""

import csv
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import registry
from registry.manifests.make_unity_editors import compact
from registry.packages.unity import editor_table
from registry.packages.unity.versions import rank

LOCK = "Packages/packages-lock.json"
TASKS = {
    "keep": "A lock that is in sync passes a check",
    "quiet": "... and audit blames neither it nor its Editor",
    "upgrade": "... and --upgrade changes nothing, if it can be written afresh",
    "update": "From the previous lock, the Editor's next lock results",
    "fresh": "With no lock, the Editor's lock results",
}


def entries(path):
    return json.loads(path.read_text("utf-8-sig"))["dependencies"]


def learn(cases, corpus):
    """Gather what those projects' locks show of each Editor, for make_unity_editors.py."""
    editors = {}
    for case in cases:
        empty = {"builtin": {}, "minimum": {}, "from_registry": []}
        editor = editors.setdefault(case["editor"], empty)
        locked = entries(corpus / "projects" / case["case"] / case["project"] / LOCK)
        for name, entry in locked.items():
            if entry["source"] == "builtin":
                editor["builtin"][name] = {key: entry[key] for key in ("version", "dependencies")}
            elif entry["source"] == "registry":
                editor["from_registry"].append(name)
                asked = [other["dependencies"].get(name, "") for other in locked.values()]
                if entry["depth"] and rank(entry["version"]) > max(map(rank, asked)):
                    editor["minimum"][name] = entry["version"]
    return editors


def held_out_tables(case, cases, corpus):
    """Return the two tables for a project, by name."""
    others = []
    for other in cases:
        is_unrelated = other["repo"] != case["repo"] and other["editor"] != case["editor"]
        if is_unrelated and other["editor"] and "keep" in other["modes"]:
            others.append(other)
    bundled = json.loads((corpus / "editors.json").read_bytes())
    for other in cases:
        if other["repo"] == case["repo"]:
            bundled.pop(other["editor"], None)
    return {"other repositories": learn(others, corpus), "bundled, less its Editors": bundled}


def attempt(task, case, corpus, mirror, scratch):
    """Return whether a task comes out as the Editor had it, or None if it does not apply."""
    mode = task if task in ("update", "fresh") else "keep"
    if mode not in case["modes"].split(",") or (task == "upgrade" and "fresh" not in case["modes"]):
        return None
    tree = Path(tempfile.mkdtemp(dir=scratch), "tree")
    shutil.copytree(corpus / "projects" / case["case"], tree, copy_function=shutil.copyfile)
    for folder in (tree, *filter(Path.is_dir, tree.rglob("*"))):
        folder.chmod(0o755)
    project = tree / case["project"]
    wanted = entries(project / LOCK)
    if task == "quiet":
        rules = {finding.rule for finding in registry.audit(project).findings}
        return rules.isdisjoint({"editor-mismatch", "inference-mismatch", "stale-lock"})
    if task == "fresh":
        (project / LOCK).unlink()
    elif task == "update":
        shutil.copyfile(corpus / "previous" / f"{case['case']}.json", project / LOCK)
    options = {"check": task == "keep", "upgrade": task == "upgrade"}
    try:
        (resolution,) = registry.resolve(project, mirrors={"*": mirror}, **options)
    except registry.RegistryError:
        return False
    return not resolution.changes if task == "keep" else entries(project / LOCK) == wanted


def main(corpus):
    spec = importlib.util.spec_from_file_location("score", corpus / "score.py")
    score = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(score)
    with (corpus / "cases.tsv").open() as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    url = score.serve(corpus, {case["case"]: case for case in cases})
    tried, right = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REGISTRY_HOME"] = scratch
        for case in cases:
            for name, editors in held_out_tables(case, cases, corpus).items():
                Path(scratch, "unity-editors.json").write_text(compact(editors))
                editor_table._table.cache_clear()
                editor_table._streams.cache_clear()
                with patch.object(editor_table, "BUNDLED", Path(scratch)):
                    for task in TASKS:
                        outcome = attempt(task, case, corpus, f"{url}/{case['case']}", scratch)
                        tried[name, task] += outcome is not None
                        right[name, task] += outcome is True
                        if outcome is False and task not in ("update", "fresh"):
                            print(f"{name}: {task} {case['case']}", file=sys.stderr)
    for name, task in sorted(tried, key=lambda key: key[0]):
        print(f"{name}: {TASKS[task]}: {right[name, task]} of {tried[name, task]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
