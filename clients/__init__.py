"""Each game's terminal view and bot."""
