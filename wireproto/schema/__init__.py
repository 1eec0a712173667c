"""Messages, text templates, and the nodes that describe a construct. Nothing here does I/O."""
