"""Thin drivers that put sessions on sockets: the server, and the async and blocking clients."""
