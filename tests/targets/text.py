"""Protocols made of text commands, spoken in frames or as bare lines."""

import re
import time

from .server import Server

MAX_LINE = 1024


class TextServer(Server):
    commands = ()  # (frame type, pattern in upper case, name of the handler that gets its groups)
    strict = False  # about letter case, extra blanks and blank lines
    line_ending = ""  # follows what is sent on the plain wire
    silence = None  # seconds of it that end a line, until the client has sent its first newline

    def __init__(self, port, text):
        self.line_deadlines = {}
        self.sends_newlines = set()
        super().__init__(port, text)

    def on_malformed(self, client):
        raise NotImplementedError

    def on_message(self, client, kind, payload):
        line = self.decode(payload)
        if self.text and line == "" and not self.strict:
            return
        for command_kind, pattern, handler in self.commands:
            if line and (self.text or kind == command_kind) and (match := re.fullmatch(pattern, line)):
                getattr(self, handler)(client, *match.groups())
                return
        self.on_malformed(client)

    def decode(self, payload):
        """Return the text to match against the commands, or None if it is not UTF-8."""
        payload = re.sub(rb"\r?\n\Z", b"", payload)
        if not self.strict:
            payload = re.sub(rb"[ \t]+", b" ", payload).strip(b" ").upper()
        try:
            return payload.decode()
        except UnicodeDecodeError:
            return None

    def encode(self, kind, message):
        if self.text:
            return (message + self.line_ending).encode()
        return super().encode(kind, message.encode())

    def take_message(self, client):
        if not self.text:
            return super().take_message(client)
        line, newline, rest = client.inbox.partition(b"\n")
        if len(line.removesuffix(b"\r")) > MAX_LINE:
            self.on_malformed(client)
            self.close(client)
            return None
        if not newline:
            return None
        client.inbox = rest
        return None, bytes(line + newline)

    def on_data(self, client, data):
        if self.text and self.silence:
            self.line_deadlines.pop(client, None)
            if b"\n" in data:
                self.sends_newlines.add(client)
            if client not in self.sends_newlines:
                self.line_deadlines[client] = time.monotonic() + self.silence
        super().on_data(client, data)

    def on_eof(self, client):
        self.end_line(client)
        super().on_eof(client)

    def close(self, client):
        self.sends_newlines.discard(client)
        super().close(client)

    def run_timers(self):
        now = time.monotonic()
        for client, deadline in list(self.line_deadlines.items()):
            if deadline <= now:
                del self.line_deadlines[client]
                self.end_line(client)
        return min((deadline - now for deadline in self.line_deadlines.values()), default=None)

    def end_line(self, client):
        if self.text and client.inbox:
            super().on_data(client, b"\n")
