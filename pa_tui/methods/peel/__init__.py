"""Peeling: model what is bright, take its signals out of the traces, and image the two apart."""
