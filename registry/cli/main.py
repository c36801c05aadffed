"""The ``registry`` command: finds the subcommand, and turns errors into exit codes."""

import gc
import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from registry import __version__
from registry.errors import RegistryError

_COMMANDS = Path(__file__).with_name("commands")
_INTERRUPTED = 130


class _Commands(click.Group):
    """Imports a command's module only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(path.stem.replace("_", "-") for path in _COMMANDS.glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"registry.cli.commands.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RegistryError as error:
            _show_error(str(error), error.hint)
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            _show_error(f"{place}{error.strerror or error}", None)
            ctx.exit(3)
        except MemoryError:
            _show_error("out of memory", "Give it more, or use fewer --jobs or smaller inputs.")
            ctx.exit(3)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="registry %(version)s")
def cli() -> None:
    """Find the releases of an inference backend that run your models correctly.

    \b
    Start with: registry record -- python app.py && registry check

    Exit codes: 0 all is well; 1 a check failed; 2 bad usage or input; 3 something could not be
    checked.
    """


def main() -> None:
    # A cancelled CI job and a closed terminal clean up just as Ctrl-C does, except under nohup.
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Collecting garbage during imports and at exit finds little, and is a fifth of a short run.
    gc.set_threshold(50_000)
    try:
        cli(prog_name="registry", color=False if os.environ.get("NO_COLOR") else None)
    finally:
        gc.freeze()


def _show_error(message: str, hint: str | None) -> None:
    from registry.cli.output import say

    say("error", message)
    if hint:
        say("hint", hint)
