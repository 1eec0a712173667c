"""What a WebSocket's handshake settles: the room, and a new seat or an old one."""

import re
import secrets
from collections.abc import Sequence
from hashlib import sha256
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

from ..session.link import Clock, Link, Receiver
from ..session.service import Service
from .address import is_plainly_spelled, room_in
from .seat import DRAINED_HEADER, NODE_HEADER, ROOM_HEADER, SEAT, TICKET, Seat

_RETURN = re.compile(rf"{re.escape(TICKET)}([\w-]{{1,100}})\.([0-9]{{1,18}})", re.ASCII)


class HandshakeRefused(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Admitted(NamedTuple):
    receiver: Receiver
    room: str
    subprotocol: str | None = None


class SeatRegistry:
    """The seats of one listener."""

    def __init__(self, service: Service, is_proxied: bool = False) -> None:
        self._service, self._is_proxied = service, is_proxied
        self.seats: dict[bytes, Seat] = {}
        """By a digest of the ticket, so that the time of a look-up gives nothing away."""

    def admit(self, receiver: Receiver, link: Link, path: str, offered: Sequence[str], headers: Any) -> Admitted:
        """`receiver` is for a new peer. Raises `HandshakeRefused`."""
        service, name = self._service, next((each for each in offered if each.startswith(SEAT)), None)
        try:
            room = room_in(path)
        except ValueError as error:
            raise HandshakeRefused(HTTPStatus.BAD_REQUEST, str(error)) from None
        if claim := next((each for each in offered if each.startswith(TICKET)), None):
            match = _RETURN.fullmatch(claim)
            seat = self.seats.get(_digest(match[1])) if match and name else None
            if not (match and seat and seat.certificate == link.certificate and seat.may_resume_at(int(match[2]))):
                raise HandshakeRefused(HTTPStatus.GONE, "the seat is no longer kept")
            return Admitted(seat.attach(int(match[2])), seat.room, name)
        if self._is_proxied and not (ROOM_HEADER in headers or is_plainly_spelled(path)):  # it may be on the wrong node
            raise HandshakeRefused(HTTPStatus.BAD_REQUEST, f"write the room as /{quote(room)}")
        is_drained = not set(headers.get_all(NODE_HEADER)).isdisjoint(headers.get_all(DRAINED_HEADER))
        if (service.draining or is_drained) and not service.keeps_room(room):
            raise HandshakeRefused(HTTPStatus.SERVICE_UNAVAILABLE, "the server is shutting down")
        if not (name and service.limits.resume_timeout):
            return Admitted(receiver, room)
        seat = Seat(receiver, service.clock, secrets.token_urlsafe(24), service.limits.resume_timeout)
        seat.room, seat.on_end = room, lambda: self.seats.pop(_digest(seat.ticket), None)
        self.seats[_digest(seat.ticket)] = seat
        return Admitted(seat.attach(), room, name)


class SeatClaim:
    """A client's request for a seat; and once it has one, for that seat again."""

    def __init__(self, receiver: Receiver, clock: Clock) -> None:
        self.seat, self._name = Seat(receiver, clock), SEAT + secrets.token_hex(12)

    @property
    def offers(self) -> list[Any]:
        """The seat's name is last, where a proxy finds it."""
        return [f"{TICKET}{self.seat.ticket}.{self.seat.arrived}"] * bool(self.seat.ticket) + [self._name]

    def answered(self, receiver: Receiver, subprotocol: str | None) -> Receiver:
        """Raises `HandshakeRefused` if a seat that was held is not given back."""
        if subprotocol == self._name:
            return self.seat.attach()
        if self.seat.ticket:
            raise HandshakeRefused(HTTPStatus.GONE, "the seat is no longer kept")
        return receiver


def _digest(ticket: str) -> bytes:
    return sha256(ticket.encode()).digest()
