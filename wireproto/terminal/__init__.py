"""The terminal client, which a small `View` fits to each game."""

from .view import Hint, View, styled

__all__ = ["Hint", "View", "styled"]
