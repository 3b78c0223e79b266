"""The main screen, and the compare, focus and region screens that open from it."""
