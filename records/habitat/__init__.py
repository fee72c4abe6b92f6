"""Habitat layers: rasters, roads and paths, point clouds. See docs/habitat.md.

`plane`, `grids` and `layers` need no extra, since the stream loads them. The readers need the habitat extra.
"""
