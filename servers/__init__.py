"""Each game's handlers."""
