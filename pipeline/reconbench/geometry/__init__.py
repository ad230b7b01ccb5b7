"""Mesh files, cameras, rendering, solids and surface extraction.

One frame holds everywhere: x points right, y up and z towards the viewer. A normalised shape has
its bounding box centred on the origin, with longest side 1. Grids are indexed [x, y, z], and
images [row, column] from the top left. Signed distances are negative inside.
"""
