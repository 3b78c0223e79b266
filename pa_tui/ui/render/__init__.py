"""From an array to terminal cells."""
