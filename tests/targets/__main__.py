"""Run one target server on loopback."""

import argparse
from contextlib import suppress

from . import FLAWS, STYLES
from .text import TextServer


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.targets", description=__doc__)
    parser.add_argument("protocol", choices=STYLES["plain"])
    parser.add_argument("--port", type=int, default=0, help="0, the default, picks a free one")
    parser.add_argument("--text", action="store_true", help="speak the plain wire, not the framed one")
    parser.add_argument("--flaw", metavar="NAME", help="plant this flaw in the plain style")
    parser.add_argument("--style", choices=STYLES, default="plain")
    args = parser.parse_args()

    server_class = STYLES[args.style][args.protocol]
    if args.text and not issubclass(server_class, TextServer):
        parser.error(f"{args.protocol} has no plain wire")
    if args.flaw:
        if args.style != "plain":
            parser.error("flaws are planted in the plain style only")
        flaws = {f.name: f for f in FLAWS if (f.protocol, f.text) == (args.protocol, args.text)}
        if args.flaw not in flaws:
            parser.error(f"{args.protocol} has no flaw {args.flaw!r} on this wire")
        server_class = flaws[args.flaw].server

    server = server_class(args.port, args.text)
    host, port = server.listener.getsockname()
    print(f"listening on {host}:{port}", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
