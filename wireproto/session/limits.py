"""What one server, and one peer, may use."""

from typing import Annotated

import msgspec


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """A server's limits, as keywords. Each is also an option of `wireproto serve`. Zero turns a limit off."""

    max_connections: Annotated[int, "Connections in all; lowered to fit the descriptor limit."] = 16_000
    max_per_address: Annotated[int, "Connections from one address; loopback is exempt."] = 256
    first_message_timeout: Annotated[float, "Seconds from connecting to the first good message."] = 120
    frame_timeout: Annotated[float, "Seconds to finish a frame once it has begun."] = 60
    idle_timeout: Annotated[float, "Seconds with no message either way; waiting for others is not idle."] = 600
    turn_timeout: Annotated[float, "Seconds for one turn."] = 180
    max_bad_messages: Annotated[int, "Malformed or misplaced messages in a row."] = 100
    max_unsent: Annotated[int, "Bytes waiting for one peer, past which those who send to it wait."] = 1 << 20
    stall_timeout: Annotated[float, "Seconds that such a peer may read nothing, while others wait."] = 10
    send_timeout: Annotated[float, "Seconds that any peer may read nothing of what waits for it."] = 60
    max_unsent_total: Annotated[int, "Bytes waiting for all peers; large answers wait from a quarter."] = 256 << 20
    departure_timeout: Annotated[float, "Seconds that one async method may work after its peer has closed."] = 60
    max_rooms: Annotated[int, "Rooms at once, on WebSocket listeners."] = 8000
    resume_timeout: Annotated[float, "Seconds that a seat is kept after its WebSocket is cut."] = 30
    keepalive: Annotated[int, "Seconds of silence before TCP asks whether the peer is still there."] = 60

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}")
