"""A server with a fault, which presses Ctrl-C on its own process well after that has been found."""

import signal
from itertools import count

from wireproto_servers.tictactoe import Player

connections = count()


class Interrupting(Player):
    def connected(self):
        if next(connections) == 1000:
            signal.raise_signal(signal.SIGINT)

    def on_bye(self, bye):
        raise RuntimeError(bye.reason)
