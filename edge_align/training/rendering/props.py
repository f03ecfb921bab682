"""Procedural hair, beards, tongues, glasses, hands, clothes and held objects."""

import cv2
import numpy as np
from numpy.random import Generator

from edge_align.training.rendering.face import rotation_matrix
from edge_align.training.rendering.head import AZIMUTH, POLAR, SKULL_CENTRE, Head
from edge_align.training.rendering.rasteriser import Mesh, ramp, sheet, tubes


def _noise(random: Generator, cells: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """Return (rows, columns) smooth noise of about unit variance, which has (rows, columns) `cells`."""
    return cv2.resize(random.standard_normal(cells, np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)


def hair(head: Head, vertices: np.ndarray, tone: float, random: Generator) -> list[Mesh]:
    """Return two layers of strands, short or long, straight or curly, and perhaps with a fringe."""
    long, curly, fringe = random.random(3) < (0.4, 0.25, 0.15)
    around = abs(AZIMUTH + random.normal(0, 5) * long)
    front = random.uniform(65, 92) if fringe else random.uniform(35, 56)
    if long:
        edge = random.uniform(42, 75)
        reach = np.interp(around, (0, edge - 18, edge, edge + 10), (front, front + 12, 100, 148))
    else:
        reach = np.interp(around, (0, 40, 60, 76, 88, 108, 135), (front, front + 3, 88, 116, 96, 102, 135))
    reach += 3 * _noise(random, (1, 14), POLAR.shape) + fringe * random.normal(0, 0.25) * AZIMUTH * (around < 50)
    volume = random.uniform(0.7, 2.2 + 1.5 * curly) if long else random.uniform(0.2, 1.5 + curly)
    thickness = volume * ramp(reach - POLAR, -8, 25) * (1 + 0.2 * _noise(random, (7, 16), POLAR.shape) * (POLAR > 0))
    radii = head.scalp_radii(vertices)
    rows = 50 if curly else int(random.integers(5, 14))
    uv = np.dstack([(AZIMUTH + 180) * 0.85 + 3 * _noise(random, (6, 9), POLAR.shape), POLAR * 0.42]).reshape(-1, 2)
    drop, layers = random.uniform(1.2, 3.2), []
    for lift, density in ((0.7, 2.0), (1.15, 0.45)):
        grid = SKULL_CENTRE + head.rays * (radii + 0.2 + lift * thickness)[..., None]
        if long:  # Below the skull's widest row, it hangs.
            steps = np.arange(1, 11)[:, None, None]
            flare = 0.8 * np.sin(steps / 3.2) + 0.3 * _noise(random, (4, 14), (10, 49))[..., None]
            grid[16:] = grid[15] + flare * head.rays[15] - steps * (0, drop, 0)
        strands = 1 + 0.25 * _noise(random, (rows, 220), (64, 308)) + 0.15 * _noise(random, (8, 40), (64, 308))
        alpha = np.minimum((reach - POLAR) / 9, density).ravel()
        layers.append(sheet(grid)._replace(gain=tone, texture=strands, uv=uv, alpha=alpha, fray=1.5, gloss=0.1))
    return layers


def hat(head: Head, vertices: np.ndarray, cloth: np.ndarray, random: Generator) -> list[Mesh]:
    """Return a woolly hat, a peaked cap or a brimmed hat, in a cloth printed with a 0 to 1 picture."""
    radii = head.scalp_radii(vertices) + random.uniform(0.8, 2)
    crown = (SKULL_CENTRE + head.rays * radii[..., None])[: random.integers(12, 15)]
    peak, brim = ((0, 0), (7, 0), (2, 5))[random.integers(3)]
    reach = 0.2 + random.uniform(0.6, 1) * (brim + peak * ramp(abs(AZIMUTH[0]), 70, 25) ** 0.5)
    outwards = head.rays[15] * reach[:, None] - np.outer(reach, (0, random.uniform(-0.2, 0.3), 0))
    tone, gain = 0.8 * random.random() ** 2, 0.6 * random.random() ** 2
    return [
        sheet(grid)._replace(base=tone, gain=gain, texture=cloth, uv=_printed(grid, cloth))
        for grid in (crown, np.linspace(crown[-1], crown[-1] + outwards, 4))
    ]


def _printed(vertices: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """Return texture coordinates that spread the picture over 30 cm, as seen from the front."""
    flat = vertices.reshape(-1, 3)[:, :2]
    return (0.5 + (flat - flat.mean(0)) / 30) * len(picture)


def tongue(points: np.ndarray, tone: float, random: Generator) -> Mesh:
    """Return a tongue that hangs over the lower lip of a head with (68, 3) landmarks."""
    length, aside = random.uniform(0.5, 3), random.normal(0, 0.2)
    out = np.array([(0, 0.2, -3), (0, 0.45, -0.5), (0, 0.3, 0.6), (0, -0.4, 1.1), (0, -0.85, 1.2), (0, -1, 1.2)])
    out[3:, 1] *= length
    mesh = tubes(out[None], np.array([0.4, 0.5, 0.5, 0.45, 0.3, 0.02]), 10)
    x, y, z = mesh.vertices.T
    vertices = points[66] + np.c_[random.uniform(2.6, 3.8) * x + aside * y, y, z]
    return mesh._replace(vertices=vertices, base=tone * random.uniform(0.6, 0.95), gloss=0.2)


def beard(head: Head, vertices: np.ndarray, normals: np.ndarray, tone: float, random: Generator) -> Mesh:
    """Return anything from stubble to a full beard or a goatee, with a moustache."""
    x, y, z = head.neutral[head.beard].T
    cheeks = (
        ramp(y + 1.4 - 0.05 * x**2 + 1.2 * ramp(abs(x), 1.5, 3.5), 0, -1) * ramp(y + 0.55 * z, -6, -3) * ramp(z, 2, 3)
    )
    region = (
        cheeks
        * ramp(np.hypot(x / 2.7, (y + 3.5) / 1.05), 0.9, 1.2)
        * ramp(abs(x), random.choice((4, 12, 12)), 3) ** 0.5
    )
    growth, uv = random.random(), np.c_[128 + 85 * np.arctan2(x, z), 60 - 12 * y - 4 * z]
    length = 0.03 + 1.1 * growth**3 * region * (0.25 + ramp(y, -4, -7))
    surface = vertices[head.beard] + normals[head.beard] * length[:, None]
    texture, alpha = 1 + 0.3 * _noise(random, (110, 256), (256, 256)), region * (0.55 + growth) - 0.25
    return Mesh(surface, head.beard_triangles, 0, tone, texture, uv, alpha, 0.6)


def glasses(points: np.ndarray, random: Generator) -> list[Mesh]:
    """Return the frame and then the lenses, clear or opaque, for a head with (68, 3) landmarks."""
    dark, half = random.random() < 0.3, (points[42:48, 0].mean() - points[36:42, 0].mean()) / 2
    centre = np.array([points[27, 0], points[[36, 45], 1].mean() - random.uniform(0.1, 0.6), points[27, 2] + 0.7])
    width, height = half - random.uniform(0.4, 0.7), random.uniform(1.3, 2.1) + 0.5 * dark
    angles = np.linspace(0, 2 * np.pi, 25)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    x, y = (np.sign(circle) * abs(circle) ** random.uniform(0.45, 1) * (width, height)).T
    x = x + half + 0.3
    rim = np.c_[x, y, 0.1 * y - 0.025 * x**2]
    ear = points[16] - centre + (0.5, 0.5, -3)
    temple = np.linspace(rim[1], ear, 25) + np.sin(angles / 2)[:, None] ** 0.5 * (0.7, 0, 0) * (angles < 6)[:, None]
    paths = np.array([rim, temple, np.linspace(rim[11], (0, rim[11, 1] + 0.2, 0.1), 25)])
    frame = tubes(centre + np.r_[paths, paths * (-1, 1, 1)], random.uniform(0.05, 0.24), 4)
    tint, alpha = (
        (random.uniform(0, 0.15), random.uniform(0.93, 1)) if dark else (random.random(), 0.25 * random.random())
    )
    lens = np.linspace(rim.mean(0), rim, 4)
    glare = tint + 0.3 * random.random() * ramp((lens - lens[0]) @ random.normal(0, 1, 3), 0, 2).ravel()
    lenses = [sheet(centre + lens * (side, 1, 1))._replace(base=glare, alpha=alpha) for side in (-1, 1)]
    return [frame._replace(base=0.7 * random.random() ** 3, gloss=0.4), *lenses]


def hand(target: np.ndarray, tone: float, random: Generator) -> Mesh:
    """Return a forearm and a hand whose fingers lie just in front of `target`, in the camera's axes."""
    spread, curl, paths = random.uniform(-0.04, 0.14), random.uniform(0, 0.9), []
    for finger, length in zip(np.arange(-1.5, 3), (6, 7.5, 8.2, 7.5, 6), strict=True):
        thumb = finger > 2
        knuckle = np.array([4.2, -5, -0.5] if thumb else [1.85 * finger, -0.3 * finger**2, -0.15 * finger**2])
        bends = max(curl + random.normal(0, 0.12), 0) * np.array([0.4, 1, 1.5, 1.6, 1.6])
        steps = np.c_[np.full(5, spread * finger + 0.3 * thumb), np.cos(bends), -np.sin(bends)]
        joints = knuckle + np.cumsum(steps * length * np.array([[0.42], [0.3], [0.2], [0.06], [0.02]]), 0)
        paths.append(
            np.r_[[(finger, -35, 4), (0.7 * finger, -9.5, 0), knuckle * (0.9, 0, 1) - (0, 5.5, 0), knuckle], joints]
        )
    placed = (np.array(paths) - (0, 2, 0)) * (random.choice((-1, 1)), 1, 1)
    placed = placed @ rotation_matrix(random.normal(0, 20), 0, random.normal(0, 40))
    mesh = tubes(placed + target + (0, 0, 2.5), np.array([2.8, 1.9, 2.0, 1.35, 1.0, 0.9, 0.82, 0.6, 0.02]), 8)
    return mesh._replace(base=tone * random.uniform(0.8, 1.1) * random.normal(1, 0.05, len(mesh.vertices)), gloss=0.08)


def held_object(target: np.ndarray, picture: np.ndarray, random: Generator) -> Mesh:
    """Return anything from a straw to a microphone or a cup that ends before `target`, in the camera's axes."""
    radius, angle = 0.3 * 11 ** random.random(), random.normal(0, 0.9)
    along = np.array([0, 0.15, 0.5, 1, 2, 2.5, 5, 5]) * max(radius, 2.5) * (1 + (np.arange(8) > 5) * random.random())
    along[-1] += 0.1
    path = target + np.outer(along - radius / 2, (np.sin(angle), -np.cos(angle), 0.1)) + (0, 0, radius + 0.5)
    radii = radius * np.array([0.02, random.uniform(0.5, 1), 1, 1, 0.9, *[random.uniform(0.4, 1)] * 2, 0.02])
    mesh = tubes(path[None], radii, 10)
    uv = _printed(mesh.vertices, picture)
    return mesh._replace(base=0.7 * random.random() ** 2, gain=random.random(), texture=picture, uv=uv, gloss=0.2)


def shirt(cloth: np.ndarray, random: Generator) -> Mesh:
    """Return the shoulders and chest, in a cloth printed with a 0 to 1 picture."""
    angles = np.linspace(-np.pi, np.pi, 33)
    # Each ring's height, half width and half depth.
    rings = np.array([(-8, 6.2, 6.6), (-10.5, 8.2, 8.2), (-13, 14, 9.5), (-16, 19, 10.5), (-24, 22, 12), (-60, 21, 13)])
    height, width, depth = rings.T[..., None]
    neckline = random.uniform(1, 4.5) * np.array([[1], [0.9], [0.6], [0.3], [0], [0]]) * (0.7 + np.cos(angles))
    grid = np.dstack([width * np.sin(angles), height - neckline, depth * np.cos(angles) - 1.8])
    grid += 0.15 * random.standard_normal(grid.shape)
    uv = (grid[..., :2] * (1, -1) + (25, 0)).reshape(-1, 2) * len(cloth) / 50
    return sheet(grid)._replace(base=0.7 * random.random() ** 2, gain=0.5 * random.random(), texture=cloth, uv=uv)
