"""The games: their messages, which other projects may import, their rules, and their referees."""
