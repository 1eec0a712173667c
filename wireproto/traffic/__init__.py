"""Look at traffic: messages as JSON and as typed lines, hex, captures, and a relay."""
