"""Outside text made safe for a terminal."""


def printable(value: object) -> str:
    """Spell out control characters, so that a file name cannot send escape sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))
