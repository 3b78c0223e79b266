"""From traces to images and back."""
