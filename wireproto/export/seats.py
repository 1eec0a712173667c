"""The part of every spec that is the WebSocket link's own: rooms, and seats that outlive a cut."""

from ..net.address import MAX_ROOM
from ..net.seat import ACK_AFTER, BEAT, MISSED_BEATS, OVERHEAD, ROOM_HEADER, SEAT, TICKET, UNCLAIMED_TIMEOUT, WINDOW

SEATS_SPEC = f"""## On a WebSocket

A server may also listen on WebSocket. Each binary message then holds one or more whole frames. The URL's path, decoded
and without the slashes at its ends, names a **room**: up to {MAX_ROOM} printable characters, compared in lower case and
NFC. Peers meet only those of their room; with no path, those of the other links. A bad name gets HTTP 400, and a
newcomer to a server that is shutting down gets 503. Behind a proxy, letters beyond ASCII must be in lower case and NFC
already, or the header `{ROOM_HEADER}` must give the name in that form, percent-encoded.

A client may ask for a **seat**, which outlives a cut. It offers, last, the subprotocol `{SEAT}NAME`. NAME is
about 24 random letters or digits, by which a proxy finds the same server again. If the server selects that, text
messages are the link's own, and unknown ones are ignored:

| text | from | meaning |
|---|---|---|
| `seat TICKET SECONDS COUNT` | the server, first on each WebSocket | after a cut, the seat is kept for SECONDS, \
a decimal, for whoever has the secret TICKET. COUNT of the client's messages have come |
| `ack COUNT` | either | COUNT of the other's messages have been taken, and need not be kept |
| `end` | either | the sender has no more messages, and goes on reading. It is acknowledged at once |

- Each side counts the other's binary messages and its `end`, from the seat's start, and keeps its own until they are
  acknowledged. It pauses once {WINDOW >> 10} KiB are not, counting {OVERHEAD} bytes more for each message.
- The client answers `seat` with an `ack`. Until it has sent anything, its seat is kept for {UNCLAIMED_TIMEOUT:g} s.
- Each side sends an `ack` every {BEAT:g} s, and sooner once it has taken {ACK_AFTER >> 10} KiB. An ending with no
  closing frame is a cut, and {BEAT * (MISSED_BEATS - 1):g} s of silence may be taken for one.
- To come back, open the same URL, and offer `{TICKET}TICKET.COUNT` and then the same `{SEAT}NAME`.
  COUNT is how many of the server's messages have come. The server sends the rest again, and the client does likewise
  once it has read `seat`. A good ticket displaces a WebSocket that still seems open. HTTP 410 says that there is no
  such seat, or no such count.
- A server that is done sends `end`, and closes once the client has sent its own, or a few seconds later.
- A closing frame gives up the seat at once: with 1000 or 1001 in good order, and otherwise as a failure. A COUNT that
  is no number, or more than was sent, is answered by closing with 1011."""
