"""A protocol: its messages, states and replies, and the wire that joins them to a framing."""
