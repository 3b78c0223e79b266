"""What the viewer knows and what the operator has chosen. Nothing here draws."""
