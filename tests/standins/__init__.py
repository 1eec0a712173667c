"""Stand-ins for the third-party programs that wireproto must work with unmodified.

They use bare blocking sockets and nothing from wireproto, so that a mistake in the library cannot cancel
itself out. Where the real program would hang, spin or crash, its stand-in raises AssertionError.
"""
