"""How a stream is cut into messages. Each framing is one file: its declaration, and the framer that carries it out."""
