"""What the keys do. A command takes the screen, and may return a line for the footer."""
