"""Whole screens: the console, and the tools that take its place for a while."""
