"""Python generated from schemas, with construct's interpreter behind it."""
