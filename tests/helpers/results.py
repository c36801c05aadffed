"""Made-up results, for the code that merges and shows them."""

import json
from pathlib import Path

from registry.checks.history import History
from registry.checks.report import build_matrix
from registry.project.project import Project
from registry.reports.html import html_report
from registry.results.result import Result

HOSTILE = "<img src=x onerror=alert(1)></script>\"'`|[a](b) **c** &amp; {{7*7}}\n::error::\x1b[2Jé"


def result(version="1.0", subject="m.onnx", verdict="pass", **fields):
    kind = "model" if ".onnx" in subject else "case"
    defaults = {"backend": "toy", "kind": kind, "message": "said so", "platform": "linux-x86_64"}
    return Result(version=version, subject=subject, verdict=verdict, **defaults | fields)


def hostile_results():
    texts = ("backend", "message", "oracle", "platform", "python", "rerun")
    fields = dict.fromkeys(texts, HOSTILE) | {"operators": (HOSTILE,), "options": {HOSTILE: 1}}
    detail = {"notes": [HOSTILE], "inputs": HOSTILE, "error": 1.0}
    return [
        result(HOSTILE, f"{HOSTILE}.onnx", "mismatch", detail=detail, **fields),
        result(HOSTILE, HOSTILE, "crash", expected=True, reason=HOSTILE, **fields),
        result(HOSTILE, "other.onnx", "unavailable", **fields),
    ]


def large_matrix(models=50, releases=70):
    """Model number N fails from release N to release N + 2."""
    return [
        result(
            f"1.{release}.0",
            f"models/policy-{model:02}.onnx",
            "mismatch" if (fails := model <= release <= model + 2) else "pass",
            message=f"model {model} on release {release}",
            detail={"error": 0.3 if fails else 1e-7 * (release % 3), "limit": 1e-5},
        )
        for model in range(models)
        for release in range(releases)
    ]


def page_of(results):
    """The saved page, for an index that has only those releases."""
    project = Project(Path("project").absolute())
    return html_report(build_matrix(History(results, results), project, lambda backend: ()))


def save(path, results, **fields):
    entries = [each if isinstance(each, dict) else vars(each) for each in results]
    path.write_text(json.dumps({"schema": 1, "results": entries, **fields}))
    return path
