from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from registry.checks.record.command import Recording


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.option("--samples", default=8, show_default=True, help="The most inputs to keep of a model.")
@click.option(
    "--max-size",
    default=64.0,
    metavar="MB",
    help="The most that they may take together.  [default: 64]",
)
@click.option(
    "--git", is_flag=True, help="Let git see all that is in registry-samples, to commit it."
)
def command(words: tuple[str, ...], samples: int, max_size: float, git: bool) -> None:
    """Run your program, and note its models and their inputs.

    The program runs unchanged, in its own environment. Each model that it loads goes into
    registry.toml, with its settings, some of its inputs, and the release in use as the baseline.
    The exit code is the program's. CI and teammates need the samples to check, so add --git if
    they are safe to share.

    \b
    registry record -- python app.py && registry check
    """
    from registry.checks.record.command import record
    from registry.cli.output import console

    with console(progress=False) as observer:  # The terminal is the program's.
        recording = record(words, samples=samples, max_size=max_size, git=git, observer=observer)
    _describe(recording)
    raise SystemExit(recording.exit_code)


def _describe(recording: "Recording") -> None:
    """Write to stderr, because stdout is the program's."""
    from pathlib import Path

    from registry.cli.output import say
    from registry.project import SAMPLES_FOLDER
    from registry.reports.text import one_line
    from registry.support.paths import shown_path
    from registry.support.wording import counted

    if recording.manifest is None:
        return
    folders = set()
    for model in recording.models:
        kept = counted(model.samples, "sample") if model.inputs else "no inputs were seen"
        if model.options:
            kept += f", {counted(len(model.options), 'setting')}"
        say("recorded", one_line(f"{model.path} on {model.backend} {model.version}: {kept}"))
        if Path(model.path).is_absolute():
            say("note", "that model is outside the project, so other machines may not have it")
        if model.made_from:
            say("note", one_line(f"that is what the program made from {model.made_from[0]}"))
        elif SAMPLES_FOLDER in Path(model.path).parts:
            say("note", "that is a copy of the program's model, so record again when it changes")
        if model.inputs:
            folders.add((recording.manifest.parent / model.inputs).resolve().parent)
    for folder in folders:
        is_ignored = (folder / ".gitignore").exists()
        git = "git ignores it, unless you record with --git" if is_ignored else "git can see it"
        say("note", f"the samples are your data, and are in {shown_path(folder)}; {git}")
    first = "" if recording.is_locked else "`registry resolve`, then "
    say("next", f"{first}`registry check` checks what {shown_path(recording.manifest)} lists")
