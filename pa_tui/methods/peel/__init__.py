"""Peeling: model the sources, take their signals out of the traces, and image the two apart.

`band` picks what is modelled, `sources` and `model` describe it, `evidence` is how they learn, `fitting` runs the
rounds, and `imaging` shows the sources to a dense array. docs/peel.md has the overview.
"""
