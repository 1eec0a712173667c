"""The part of every spec that is the WebSocket link's own: rooms, and seats that outlive a cut."""

from ..net.address import MAX_ROOM
from ..net.seat import ACK_AFTER, BEAT, MISSED_BEATS, OVERHEAD, SEAT, TICKET, WINDOW


def seats_spec() -> str:
    return f"""## On a WebSocket

A server may also listen on WebSocket. Each binary message then holds whole frames. The URL's path, decoded and without
the slashes at its ends, names a **room**: up to {MAX_ROOM} printable characters, compared in lower case and NFC. Peers
meet only those of their room; with no path, those of the other links. A bad name gets HTTP 400, and a newcomer to a
server that is shutting down gets 503.

A client may ask for a **seat**, which outlives a cut. It offers, last, the subprotocol `{SEAT}NAME`, where
NAME is a random token. If the server selects that, text messages are the link's own, and unknown ones are ignored:

| text | from | meaning |
|---|---|---|
| `seat TICKET SECONDS COUNT` | the server, first on each WebSocket | the seat is kept for SECONDS after a cut, \
for whoever has the secret TICKET. COUNT of the client's messages have come |
| `ack COUNT` | either | COUNT of the other's messages have been taken, and need not be kept |
| `end` | either | the sender has no more messages, and goes on reading. It is acknowledged at once |

- Each side counts the other's binary messages and its `end`, from the seat's start, and keeps its own until they are
  acknowledged. It pauses once {WINDOW >> 10} KiB are not, counting {OVERHEAD} bytes more for each message.
- Each side sends an `ack` every {BEAT:g} s, and sooner once it has taken {ACK_AFTER >> 10} KiB. Silence for \
{BEAT * (MISSED_BEATS - 1):g} s may be taken for a cut,
  and so is any ending with no closing frame.
- To come back, open the same URL, and offer `{TICKET}TICKET.COUNT` and then the same
  `{SEAT}NAME`. COUNT is how many of the server's messages have come. The server sends the rest again, and the
  client does likewise once it has read `seat`. HTTP 410 says that there is no such seat, or no such count.
- A closing frame gives up the seat at once: with 1000 in good order, or with 1011 as a failure."""
