"""Rendering labelled training faces from portraits and a 3D head. Axes: x right, y up, z to the viewer, in cm."""
