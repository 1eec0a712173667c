"""The command line. Each command is a module of its own, imported only when it is run."""

import gc
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from ..errors import WireError, printable

COMMANDS = {
    "serve": "Run a protocol's server.",
    "play": "Play a game in the terminal.",
    "fuzz": "Test a server or a client against its protocol.",
    "replay": "Run a saved finding again.",
    "decode": "Turn bytes, hex or a capture into JSON lines.",
    "encode": "Turn JSON lines into bytes.",
    "connect": "Type messages to a server, and see its replies.",
    "tap": "Relay a connection, and show both directions decoded.",
    "export": "Write a spec, test vectors, a dissector or an HAProxy configuration.",
}


@contextmanager
def _kept_for_good() -> Iterator[None]:
    """What imports make is never garbage. To search it, now and at exit, would take a tenth of a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        context.color = False if os.environ.get("NO_COLOR") else None
        try:
            return super().invoke(context)
        except BrokenPipeError:  # which click would turn into status 1
            return _leave_quietly()

    def list_commands(self, context: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        with _kept_for_good():
            return getattr(import_module(f".{name}", __name__), name)  # type: ignore[no-any-return]

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="wireproto")
def wireproto() -> None:
    """Serve, play, fuzz and inspect wire protocols from one declaration.

    PROTOCOL is a registered name (tictactoe, battleship, battleship-duel, hangman), module:Name or file.py:Name.
    ADDRESS is HOST[:PORT], or a URL: tcp://, udp://, ws://, wss://, unix:///PATH or serial:///PATH?baud=N.
    The exit status is 0 for success, 1 for a finding or bad data, and 2 if the command could not run.
    """


def main() -> None:
    gc.freeze()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = wireproto.main(prog_name="wireproto", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        status = 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "wireproto"
        status = _fail(f"{' '.join(error.format_message().split())} See `{command} --help`.")
    except (click.ClickException, WireError) as error:
        status = _fail(str(error))
    except (click.Abort, KeyboardInterrupt):
        status = 130
    except BrokenPipeError:
        status = _leave_quietly()
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception:  # a bug, ours or in the user's own code; and 1 would mean a finding
        traceback.print_exc()
        status = 2
    sys.exit(status)


def _leave_quietly() -> int:
    """The reader has had enough, as `head` does."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain as it exits
    return 0


def _fail(message: str) -> int:
    click.echo(f"wireproto: {printable(message)}", err=True)
    return 2
