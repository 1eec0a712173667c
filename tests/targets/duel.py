"""Battleship for two, who pair in order of arrival and take turns at private boards."""

from .battleship import DUEL_OVER, SHIPS, WAITING, YOUR_TURN, Battleship, OtherManners


class Duel(Battleship):
    protocol = "battleship-duel"
    bar = "=" * 14

    def setup(self):
        self.waiting = None

    def on_connect(self, client):
        super().on_connect(client)
        client.opponent = None
        client.has_turn = False
        if self.waiting:
            first, self.waiting = self.waiting, None
            first.number, client.number = 1, 2
            first.opponent, client.opponent = client, first
            self.give_turn(first)
        else:
            self.waiting = client
            self.send(client, WAITING, "Aguardando o segundo jogador se conectar...\n")

    def give_turn(self, client):
        client.has_turn, client.opponent.has_turn = True, False
        self.prompt(client)
        self.ask_to_wait(client.opponent)

    def prompt(self, client):
        self.send(client, YOUR_TURN, "Sua vez! Informe a jogada (ex: A 1): ")

    def ask_to_wait(self, client):
        self.send(client, WAITING, "Aguarde sua vez...\n")

    def reject(self, client, reason):
        super().reject(client, reason)
        if client.has_turn:
            self.prompt(client)

    def on_shot(self, client, letter, number):
        if client.has_turn:
            super().on_shot(client, letter, number)
        else:
            self.ask_to_wait(client)

    def fire(self, client, cell):
        super().fire(client, cell)
        if not client.closed:
            self.give_turn(client if client.opponent.closed else client.opponent)

    def is_over(self, client):
        opponent_done = client.opponent.closed or client.opponent.sea.finished
        return client.sea.hits == SHIPS or (client.sea.finished and opponent_done)

    def winner(self, best, second):
        return best if self.score(best) > self.score(second) else None

    def end_game(self, client, winner=None):
        ranking = sorted((client, client.opponent), key=lambda player: (-self.score(player), player.number))
        winner = winner or self.winner(*ranking)
        report = "\n============= Fim de jogo! ==============\n"
        report += f"Jogador {winner.number} venceu!\n" if winner else f"\n{self.bar}\nEmpate!\n{self.bar}\n"
        for player in ranking:
            report += f"Jogador {player.number} - Navios derrubados: {self.score(player)}\n"
        for player in ranking:
            player.opponent = None
            self.send(player, DUEL_OVER, report + player.sea.draw(reveal=True))
            self.close(player)

    def on_leave(self, client):
        if client is self.waiting:
            self.waiting = None
        elif client.opponent and not client.opponent.closed:
            self.on_abandoned(client.opponent)

    def on_abandoned(self, client):
        self.end_game(client, winner=client)


class OtherDuel(OtherManners, Duel):
    """Gives fewer attempts, and lets a player left alone use up the rest."""

    attempts = 10

    def on_abandoned(self, client):
        if client.sea.finished:
            self.end_game(client)
        elif not client.has_turn:
            self.give_turn(client)
