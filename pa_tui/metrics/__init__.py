"""Image quality: contrast needs no reference, similarity does."""
