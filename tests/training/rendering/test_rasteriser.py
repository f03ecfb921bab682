import numpy as np

from edge_align.training.rendering.lighting import lit
from edge_align.training.rendering.rasteriser import FAR, draw, sheet, tubes, vertex_normals


def square(half, z, steps=2, **material):
    y, x = np.meshgrid(np.linspace(half, -half, steps), np.linspace(-half, half, steps), indexing="ij")
    return sheet(np.dstack([x, y, np.full_like(x, z)]).astype(np.float32))._replace(**material)


def picture(*meshes):
    image, depth = np.zeros((9, 9), np.float32), np.full((9, 9), FAR, np.float32)
    for mesh in meshes:
        draw(mesh, mesh.vertices * (1, -1, 1) + (4, 4, 0), depth, image)
    return image, depth


def test_the_nearer_surface_wins_in_either_order():
    near, far, expected = square(1.5, 2, base=1), square(50, 1, base=0.5), np.full((9, 9), 0.5)
    expected[3:6, 3:6] = 1
    np.testing.assert_allclose(picture(near, far)[0], expected)
    np.testing.assert_allclose(picture(far, near)[0], expected)


def test_a_clear_surface_tints_but_hides_nothing():
    image, depth = picture(square(9, 1, base=1), square(9, 2, alpha=0.25))
    assert image[2, 3] == 0.75 and (depth == 1).all()


def test_textures_are_read_bilinearly():
    mesh = square(4, 0, gain=1, texture=np.float32([[0, 1], [0, 1]]), uv=np.array([(0, 0), (1, 0), (0, 1), (1, 1)]))
    np.testing.assert_allclose(picture(mesh)[0], np.tile(np.linspace(0, 1, 9), (9, 1)), atol=0.002)


def test_a_tubes_normals_point_outwards():
    tube = tubes(np.linspace((-3, 0, 0), (3, 0, 0), 4)[None], 1.0)
    assert ((vertex_normals(tube.vertices, tube.triangles) * tube.vertices).sum(1) > 0.8).all()


def test_a_caster_darkens_only_part_of_what_lies_behind_it():
    wall, caster = square(12, 0, 25, base=1), square(3, 3)
    bare, shadowed = (lit([wall], casters, np.random.default_rng(1))[0].base for casters in ([wall], [wall, caster]))
    assert np.ptp(bare) < 1e-5 and 0.02 < (shadowed < 0.9 * bare).mean() < 0.2
