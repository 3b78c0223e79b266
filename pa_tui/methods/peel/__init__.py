"""Peeling: model the sources, take their signals out of the traces, and image the two apart.

`band` picks what is modelled, and `lattice` where sources can be. There are two models of them: `sparse`, and
`gaussian` with its `sources` and `evidence`. `fitting` runs the rounds and chooses a model, and `imaging` shows
its sources to a dense array. docs/peel.md has the overview.
"""
