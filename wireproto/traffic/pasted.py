"""Tell whole packets, as tcpdump and Wireshark dump them, from a protocol's own bytes."""

from .packets import COOKED, COOKED_2, ETHERNET, NULL, RAW

# For each link type: where its EtherType is, and where the IP header is.
_PLACES = [(RAW, None, 0), (ETHERNET, 12, 14), (ETHERNET, 16, 18), (COOKED, 14, 16), (COOKED_2, 0, 20), (NULL, None, 4)]
SHORTEST_FRAME = 64  # Ethernet pads to this


def link_of(data: bytes) -> int | None:
    """The link type, if `data` is a packet of TCP or UDP whose IP header gives just its length."""
    for link, type_at, at in _PLACES:
        header = data[at : at + 48].ljust(48)
        if 0x45 <= header[0] <= 0x4F and header[9] in (6, 17):
            kind, size = b"\x08\x00", int.from_bytes(header[2:4])
        elif header[0] >> 4 == 6 and header[6] in (6, 17):
            kind, size = b"\x86\xdd", 40 + int.from_bytes(header[4:6])
        else:
            continue
        is_padded = link == ETHERNET and at + size < len(data) <= max(SHORTEST_FRAME, at + size + 4)
        is_typed = data.startswith(kind, type_at) if type_at is not None else not at or data[:4].count(0) == 3
        if is_typed and size >= 28 and (at + size == len(data) or is_padded):
            return link
    return None
