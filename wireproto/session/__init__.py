"""Both sides of a conversation, with no I/O: it is handed its links and its clock."""
