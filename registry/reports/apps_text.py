"""The runs of a project's own commands, for a terminal."""

from collections.abc import Iterator, Sequence

from registry.reports.results_text import by_release, describe_moves
from registry.reports.text import paragraph, table
from registry.results.result import Result


def apps_tables(results: Sequence[Result]) -> Iterator[str]:
    """Yield a table for each app: its verdict on each release, and the packages that moved."""
    apps = [result for result in results if result.kind == "app"]
    for subject in dict.fromkeys(result.subject for result in apps):
        runs = [result for result in apps if result.subject == subject]
        pythons = {_python(result) for result in runs if "packages" in result.detail}
        rows = []
        for release, found in by_release(runs).items():
            for result in found:
                remarks = ["installed today"] if result.detail.get("current") else []
                if len(pythons) > 1 and "packages" in result.detail and "Python" not in release:
                    remarks.append(f"Python {_python(result)}")
                if result.detail.get("moved"):
                    remarks.append(describe_moves(result))
                verdict = result.verdict.upper() if result.status == "failed" else result.verdict
                rows.append([f"  {release}", verdict, "; ".join(remarks)])
        yield f"{paragraph(subject)}\n{table(rows)}"


def _python(result: Result) -> str:
    return ".".join(result.python.split(".")[:2])
