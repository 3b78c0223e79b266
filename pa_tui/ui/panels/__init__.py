"""The parts of the screen. Each is a function from state and size to lines, shown in a `Panel`."""
