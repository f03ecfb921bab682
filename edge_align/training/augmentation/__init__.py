"""The one augmentation pipeline. Trees, networks and the detector each use it with their own settings.

`geometric` draws where each sample's pixels come from, `photometric` draws what happens to their values, and
`pixel_loops` applies both. `faces` joins the three for landmark models, and `detector/` for scenes. `faces` also
draws `accessories` on a face, and imitates other `sensors`.
"""
