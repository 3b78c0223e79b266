"""Noticing scans in the hot folder."""
