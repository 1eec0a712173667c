"""What `fuzz` and `replay` share: their options for a target, and making one."""

import shlex
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from ..errors import EncodeError
from ..fuzz.campaign import TIMEOUT
from ..fuzz.memory_target import MemoryTarget
from ..fuzz.mock_servers import HandlerMock, InventingMock, MockServer
from ..fuzz.process import target_at
from ..fuzz.referee import Referee
from ..fuzz.supply import fields_named
from ..fuzz.targets import RemoteTarget, Target
from ..protocol.declaration import Side
from ..protocol.wire import Wire
from ..registry import Found
from ..traffic.notation import parse_value
from . import options

SECONDS = click.FloatRange(0, min_open=True)
_REPEATED = ("command", "client", "restart", "timeout", "tls", "tls_ca", "tls_cert", "tls_key")


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--timeout", type=SECONDS, default=TIMEOUT, show_default=True, help="Seconds for a reply."),
        click.option("--supply", "supplied", metavar="FIELD=VALUE", multiple=True, help="As Login.password=secret."),
        click.option("--client", metavar="CMD", help="Test this client instead. {port} is where it is to connect."),
        click.option("--restart", is_flag=True, help="With --run: a new server for each case, as it serves only one."),
        click.option("--run", "command", metavar="CMD", help="Start the server with this command, and watch it."),
        options.tls_options,
    ):
        command = option(command)
    return command


def target_for(
    found: Found,
    wire: Wire[Any, Any],
    address: str | None,
    command: str | None,
    tls: ssl.SSLContext | bool,
    values: Any,
) -> Target:
    text = wire.from_client.is_text
    if address is None and command is None:
        return MemoryTarget(options.require_handler(found), text, lambda: options.make_shared(found, values))
    url = options.resolve(found, address or "127.0.0.1", text)
    return target_at(RemoteTarget(url, wire, options.tls_for(tls, url)), command)


def mock_server_for(found: Found, wire: Wire[Any, Any], supplied: Any, values: Any) -> Callable[[int], MockServer]:
    """The protocol's handler plays the server, if there is one and no values are supplied for the replies."""
    if supplied or not (handler := options.handler_of(found)):
        return partial(InventingMock, wire, parse_supply(supplied, wire, "server"))
    referee, shared = found.companion(Referee, "referees"), partial(options.make_shared, found, values)
    return lambda seed: HandlerMock(wire, MemoryTarget(handler, wire.from_client.is_text, shared), referee, seed)


def parse_supply(supplied: tuple[str, ...], wire: Wire[Any, Any], side: Side) -> dict[str, list[Any]]:
    supply: dict[str, list[Any]] = {}
    for name, equals, text in (each.partition("=") for each in supplied):
        if not equals:
            raise options.Failure(f"--supply {name} needs a value, as in --supply Login.password=secret")
        for path, owner in fields_named(name.strip(), wire.protocol, side).items():
            try:
                supply.setdefault(path, []).append(parse_value(text, owner, path.rpartition(".")[2]))
            except (ValueError, EncodeError) as error:
                raise options.Failure(f"--supply: {text!r} is no value for {path}: {error}") from None
    return supply


def replay_command(path: object, found: Found, is_registered: bool, own_options: Any) -> str:
    """The whole command that runs a saved finding again, as this one was run."""
    context = click.get_current_context()
    own = [*own_options, *(name.removeprefix(options.RENAMED) for name in own_options)]
    names = [*_REPEATED, *own]
    if context.params["client"]:  # a server's finding holds the supplied values, but a client's holds only a seed
        names.append("supplied")
    words = ["wireproto", "replay", str(path), *filter(None, [context.params["address"]])]
    given = [
        option
        for option in context.command.params
        if option.name in names and not (option.multiple and option.name in own)
        if context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
    ]
    if not is_registered or any(option.name in own for option in given):
        words += ["--protocol", found.reference]
    for option in given:
        value = context.params[str(option.name)]
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
        else:
            is_free = str(option.name).removeprefix(options.RENAMED) not in (*_REPEATED, "run", "supply", "protocol")
            flag = option.opts[0].replace("--own-", "--") if is_free else option.opts[0]  # `replay` has fewer options
            words += [word for each in (value if option.multiple else [value]) for word in (flag, str(each))]
    return shlex.join(words)
