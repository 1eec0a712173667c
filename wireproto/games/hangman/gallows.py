"""The gallows, with one more part for each error."""

LIVES = 7

# Each digit stands where a part appears after that many errors.
_PLAN = """
  +-----+
  |     1
  |     2
  |    435
  |    6 7
  |
==+========
"""
_PARTS = "|O|/\\/\\"


def _draw(errors: int) -> str:
    parts = {ord(str(step)): part if step <= errors else " " for step, part in enumerate(_PARTS, 1)}
    return "\n".join(line.rstrip() for line in _PLAN.translate(parts).split("\n"))


GALLOWS = tuple(map(_draw, range(LIVES + 1)))
