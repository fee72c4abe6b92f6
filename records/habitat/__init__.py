"""Map files, and the plane on which they meet the fixes: rasters, lines and polygons, point clouds.

See docs/steps.md. The stream loads `layers` and what it imports, so only reading a file needs the habitat extra.
"""
