"""Declarations: messages, text templates, framings and protocols. Nothing here does I/O."""
