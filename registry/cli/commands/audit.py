from pathlib import Path

import click

from registry.cli import options


@click.command("audit")
@click.argument("path", default=".", type=click.Path(path_type=Path))
@click.option("--fix", is_flag=True, help="Make the safe edits, keeping each file's formatting.")
@click.option("--ignore", multiple=True, metavar="RULE", help="Silence a rule.")
@click.option("--allow-host", "hosts", multiple=True, metavar="HOST", help="Trust a host.")
@click.option("--online", is_flag=True, help="Also ask git about branches and locked commits.")
@options.output_format("sarif", "github")
def command(
    path: Path,
    fix: bool,
    ignore: tuple[str, ...],
    hosts: tuple[str, ...],
    online: bool,
    output_format: str,
) -> None:
    """Find faults in manifests, locks and package.json files.

    Looks at every Unity project, Unity package and registry.toml below PATH, without the network.
    Exits 1 if any finding is an error, or else 3 if a repository did not answer.
    """
    import json

    from registry.cli.output import console, print_json, show
    from registry.packages.auditing import audit
    from registry.reports import findings as report

    with console() as observer:
        result = audit(
            path, fix=fix, ignore=ignore, allow_hosts=hosts, online=online, observer=observer
        )
        for finding in result.fixed:
            observer.note(f"fixed {finding.rule} at {finding.file}:{finding.line}")
    shown = result.from_here()
    if output_format == "json":
        findings, fixed = list(map(vars, result.findings)), list(map(vars, result.fixed))
        print_json({"findings": findings, "fixed": fixed})
    elif output_format == "sarif":
        click.echo(json.dumps(report.sarif(shown, result.rules), indent=2))
    elif output_format == "github":
        click.echo(report.github_annotations(shown), nl=bool(shown))
    else:
        show(f"{report.findings_text(shown)}\n\n{report.findings_summary(shown)}".lstrip())
    if result.exit_code:
        raise SystemExit(result.exit_code)
