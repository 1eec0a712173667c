"""Options that several commands share, and options made from a class's keywords."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

import click
from click.core import ParameterSource

from ..registry import Found, find
from ..schema.hints import known_hints, signature_of

if TYPE_CHECKING:
    import ssl

    from ..net.address import Url
    from ..session.handler import Handler

RENAMED = "own_"  # goes before a class's keyword that has the name of one of the command's options
PORT = click.IntRange(0, 65535)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
Failure = click.ClickException

protocol_argument = click.argument("found", metavar="PROTOCOL", type=find)
text_option = click.option("--text", is_flag=True, help="Use the plain wire, not the framed one.")
sender_option = click.option("--from", "sender", type=click.Choice(["client", "server"], False), help="Who sent it.")


def tls_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """A client's TLS options, which `command` gets as one keyword, `tls`."""

    @click.option("--tls", is_flag=True, help="Connect with TLS, and verify the server.")
    @click.option("--tls-ca", type=FILE, help="Connect with TLS, trusting this certificate or authority.")
    @click.option("--tls-cert", type=FILE, help="Connect with TLS, showing this certificate.")
    @click.option("--tls-key", type=FILE, help="Its key, unless that is in the same file.")
    @wraps(command)
    def with_tls(tls: bool, tls_ca: Path | None, tls_cert: Path | None, tls_key: Path | None, **values: Any) -> Any:
        return command(
            tls=tls_context(False, tls_ca, tls_cert, tls_key) if tls_ca or tls_cert or tls_key else tls, **values
        )

    return with_tls


def options_for(cls: type[Any] | None, prefix: str = "") -> list[click.Option]:
    """An option for each keyword that `cls` takes. A string in its `Annotated` is the help."""
    if cls is None:
        return []
    hints = known_hints(cls if hasattr(cls, "__struct_fields__") else cls.__init__)
    options = []
    for name, parameter in signature_of(cls).parameters.items():
        hint = hints.get(name, str)
        kind, *extras = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        kind = next(member for member in get_args(kind) or [kind] if member is not NoneType)
        is_required = parameter.default is parameter.empty
        flag = f"--{prefix}{name}".replace("_", "-")
        if kind in (bool, int, float, str, Path):
            settings: dict[str, Any] = {"required": True} if is_required else {"default": parameter.default}
            option = click.Option(
                [f"{flag}/--no-{flag[2:]}" if kind is bool and parameter.default else flag],
                type=click.Path(path_type=Path) if kind is Path else None if kind is bool else kind,
                is_flag=kind is bool or None,
                show_default=True,
                help=next((extra for extra in extras if isinstance(extra, str)), None),
                **settings,
            )
            options.append(option)
    return options


def pick(values: dict[str, Any], cls: type[Any] | None) -> dict[str, Any]:
    """The values that belong to `options_for(cls)`."""
    names = [option.name for option in options_for(cls) if option.name]
    return {name: values[key] for name in names for key in (name, RENAMED + name) if key in values}


def _share_values(context: click.Context, renamed: click.Option, is_required: bool) -> None:
    """A single value for the command's option serves a class's keyword of that name too, unless that has its own."""
    own_name = str(renamed.name)
    name = own_name.removeprefix(RENAMED)
    is_typed, has_own = (context.get_parameter_source(key) is ParameterSource.COMMANDLINE for key in (name, own_name))
    if (is_typed or is_required) and not has_own and not isinstance(value := context.params.get(name), tuple | None):
        context.params[own_name] = renamed.type_cast_value(context, str(value))


def with_options_of(*finders: Callable[[Found], type[Any] | None], named_by: str = "") -> type[click.Command]:
    """A kind of command that also takes the keywords of some classes, which depend on its PROTOCOL.

    That is its first argument, or the value of the option `named_by`.
    """

    class Command(click.Command):
        def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
            extra: dict[str | None, click.Option] = {}
            clashes = []
            if (reference := self._protocol_in(arguments)) is not None:
                found = find(reference)
                taken = {name for parameter in self.params for name in (parameter.name, *parameter.opts)}
                for cls in (finder(found) for finder in finders):
                    for option, renamed in zip(options_for(cls), options_for(cls, RENAMED), strict=True):
                        extra[option.name] = option
                        if not taken.isdisjoint([option.name, *option.opts]):
                            extra[option.name], renamed.required = renamed, False
                            clashes.append((renamed, option.required))
            self.params = [*self.params, *extra.values()]
            rest = super().parse_args(context, arguments)
            for renamed, is_required in clashes:
                _share_values(context, renamed, is_required)
            return rest

        def _protocol_in(self, arguments: list[str]) -> str | None:
            flags = ["-h", "--help", *(name for p in self.params if getattr(p, "is_flag", False) for name in p.opts)]
            for before, argument in zip(["", *arguments], arguments, strict=False):
                is_value = before.startswith("-") and "=" not in before and before not in flags
                if before == named_by if named_by else not (argument.startswith("-") or is_value):
                    return argument
            return None

    return Command


def handler_of(found: Found) -> "type[Handler[Any]] | None":
    from ..session.handler import Handler

    return found.companion(Handler, "handlers")


def require_handler(found: Found) -> "type[Handler[Any]]":
    if (handler := handler_of(found)) is None:
        name = found.protocol.__name__
        raise Failure(f"{name} has no server: put a Handler[{name}] in its module, or name one as file.py:YourHandler")
    return handler


def shared_type_of(found: Found) -> type[Any] | None:
    from ..session.shared import shared_type

    return shared_type(handler) if (handler := handler_of(found)) else None


def make_shared(found: Found, values: dict[str, Any]) -> Any:
    cls = shared_type_of(found)
    with plain_errors():
        return cls(**pick(values, cls)) if cls else None


@contextmanager
def plain_errors() -> Iterator[None]:
    """For code whose `ValueError` is about the user's input."""
    try:
        yield
    except ValueError as error:
        raise Failure(str(error)) from None


def resolve(found: Found, address: str, text: bool, to_listen: bool = False) -> "Url":
    from ..net.address import server_address

    found.protocol.framing_for("client", text)
    with plain_errors():
        return server_address(found.protocol, address, text, to_listen)


def tls_context(
    is_server: bool, authority: Path | None, certificate: Path | None, key: Path | None
) -> "ssl.SSLContext":
    """With `authority`, the peer must show a certificate that it has signed."""
    import ssl

    if certificate is None and (key or is_server):
        raise Failure(f"{'--tls-key' if key else '--tls-client-ca'} needs --tls-cert")
    try:
        purpose = ssl.Purpose.CLIENT_AUTH if is_server else ssl.Purpose.SERVER_AUTH
        context = ssl.create_default_context(purpose, cafile=authority)
    except ssl.SSLError:
        raise Failure(f"{authority} holds no certificate in PEM form") from None
    if authority:
        context.verify_mode = ssl.CERT_REQUIRED
    try:
        if certificate:
            context.load_cert_chain(certificate, key)
    except ssl.SSLError:
        raise Failure(f"cannot use {certificate}: it must be a PEM certificate, with its key or --tls-key") from None
    return context


@contextmanager
def reaching(url: "Url | None") -> Iterator[None]:
    """Turn a failure to connect into one line."""
    import socket
    import ssl

    host, name = (url.host, url.name) if url else ("", "")
    try:
        yield
    except (socket.gaierror, UnicodeError):
        raise Failure(f"there is no host named {host!r}: check the address") from None
    except ssl.SSLCertVerificationError as error:
        raise Failure(f"cannot trust {host} ({error.verify_message}): if it is yours, use --tls-ca") from None
    except ssl.SSLError as error:
        raise Failure(f"{name} does not speak TLS ({error.reason})") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        if url and url.scheme == "serial":
            raise Failure(error.strerror or str(error)) from None
        reason = os.strerror(error.errno) if error.errno else str(error) or "timed out"
        is_web = url and url.scheme in ("ws", "wss") and not isinstance(error, ConnectionRefusedError)
        question = "is that a WebSocket port?" if is_web and "HTTP" not in reason else "is the server running?"
        raise Failure(f"cannot reach {name} ({reason}): {question}") from None


def tls_for(tls: "ssl.SSLContext | bool", url: "Url") -> "ssl.SSLContext | None":
    from ..net.address import client_tls

    with plain_errors():
        return client_tls(tls, url)


origin_option = click.option(
    "--origin", "origins", multiple=True, metavar="URL", help="Let pages from here open a WebSocket. Repeatable."
)
