"""A person's face with a new expression and gaze: its skin, mouth, eyeballs and lashes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from edge_align.training.rendering.head import BODY_END, EYEBALLS, IDENTITIES, TEETH, Head
from edge_align.training.rendering.portrait import Person
from edge_align.training.rendering.rasteriser import Mesh, ramp, sheet

OPEN_ASPECT = 0.25  # An eye that is at least this high for its width has closure 0.
_LOOKS = (("Up", "Down"), ("In_R", "Out_R"), ("Out_L", "In_L"))
# Laughing, screaming, surprise, disgust and a pout: the most of each blend shape.
_EMOTIONS = (
    {"jawOpen": 0.5, "mouthSmile": 1.1, "mouthUpperUp": 0.8, "mouthLowerDown": 0.7, "cheekSquint": 1, "eyeSquint": 0.8},
    {"jawOpen": 1, "mouthStretch": 0.7, "mouthUpperUp": 0.8, "mouthLowerDown": 0.7, "noseSneer": 0.7, "browDown": 1},
    {"jawOpen": 0.8, "mouthFunnel": 0.6, "mouthSmile": 0.1, "browInnerUp": 1.1, "browOuterUp": 1.1, "eyeWide": 1},
    {"mouthFrown": 0.9, "mouthSmile": 0.1, "mouthUpperUp": 0.5, "noseSneer": 0.9, "browDown": 1, "eyeSquint": 0.8},
    {"mouthPucker": 1, "mouthFunnel": 0.4, "mouthSmile": 0, "mouthShrugLower": 0.6, "cheekPuff": 0.4},
)
# Evaluates, at 13 steps, the cubic through an upper lid's four landmarks.
_LID_CURVE = np.vander(np.linspace(0, 3, 13), 4) @ np.linalg.inv(np.vander(np.arange(4)))


class Face(NamedTuple):
    skin: Mesh
    eyes: list[Mesh]
    irises: np.ndarray  # (2, 3)
    closure: np.ndarray  # (2,)
    gaze: np.ndarray  # A unit vector.


def rotation_matrix(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """Return the matrix that rotates row vectors to a pose, given as in `Face.pose`."""
    return Rotation.from_euler("xyz", (-pitch, yaw, -roll), degrees=True).as_matrix().T.astype(np.float32)


def _lid_gaps(points: np.ndarray) -> np.ndarray:
    heights = points[..., 36:48, 1].reshape(*points.shape[:-2], 2, 6)
    return heights @ (0, 0.5, 0.5, 0, -0.5, -0.5)


def _expression(head: Head, own: np.ndarray, gaze: np.ndarray, random: Generator) -> np.ndarray:
    weights = np.r_[own[:IDENTITIES] + random.normal(0, 0.3, IDENTITIES), own[IDENTITIES:] * random.uniform(0.6, 1)]

    def put(prefix: str, amount: float) -> None:
        for name in head.names:
            if name.startswith(prefix):
                weights[head.index(name)] = amount * random.uniform(0.8, 1.1)

    if random.random() < 0.35:
        put("jawOpen", 0.9 * random.random() ** 2)
    if random.random() < 0.25:
        put("mouthSmile", smile := random.random())
        for name in ("cheekSquint", "mouthUpperUp", "mouthLowerDown"):
            put(name, 0.7 * smile * random.random())
    if random.random() < 0.3:  # Most portraits smile, which narrows the eyes.
        put("eyeSquint", 0)
        put("eyeWide", 0.6 * random.random())
    if random.random() < 0.2:
        for name, most in _EMOTIONS[random.choice(len(_EMOTIONS), p=(0.4, 0.2, 0.2, 0.1, 0.1))].items():
            put(name, most * random.uniform(0.4, 1))
    others = [name for name in head.names if not name.startswith(("eyeLook", "eyeBlink", "jawOpen", "mouthClose"))]
    for name in random.choice(others, random.integers(4)):
        put(name.split("_")[0], 0.7 * random.random())
    for (positive, negative), angle in zip(_LOOKS, gaze[[1, 0, 0]], strict=True):  # The lids follow the gaze.
        put(f"eyeLook{positive if angle > 0 else negative}", abs(angle) / 45)

    # Solve for each blink weight, since lids that meet on one head would cross or gape on another.
    gaps = _lid_gaps(head.neutral[head.landmarks] + np.tensordot(weights, head.landmark_basis, 1))
    closing = np.zeros(2)
    if random.random() < 0.25:
        closing[[[0, 1], [0, 1], [0, 1], [0], [1]][random.integers(5)]] = min(random.uniform(0.3, 1.7), 1)
    weights[head.blinks] -= (
        np.where(gaps < 0, 1, closing) * gaps / _lid_gaps(head.landmark_basis[head.blinks]).diagonal()
    )
    return weights


def _as_child(vertices: np.ndarray, youth: float) -> np.ndarray:
    """A child has a shorter lower face, fuller cheeks, a smaller nose and mouth, and larger eyes."""
    x, y, z = vertices.T
    moves, lower = np.zeros_like(vertices), ramp(y, 2, -3) * ramp(y, -12, -6)
    moves[:, 0] = x * lower * (0.12 - 0.28 * ramp(abs(x), 6, 2.5))
    moves[:, 1] = -0.25 * np.clip(y - 2, -12, 0)
    moves[:, 2] = -0.5 * np.maximum(z - 10.5, 0) - 0.6 * ramp(y, -3, -8) * ramp(z, 3, 9)
    from_eye = np.c_[x - np.copysign(3.15, x), y - 3.5]
    moves[:, :2] += 0.14 * from_eye * (ramp(np.hypot(*from_eye.T), 3.1, 1.5) * ramp(z, 4, 6))[:, None]
    return vertices + youth * moves


def new_face(head: Head, person: Person, youth: float, random: Generator) -> Face:
    """`youth` runs from 0 for an adult to 1 for a baby."""
    gaze = np.clip(random.normal(0, (15, 9)), (-35, -25), (35, 20))
    weights = _expression(head, person.weights, gaze, random)
    vertices = _as_child(head.vertices(weights), youth) if youth else head.vertices(weights)
    points = vertices[head.landmarks]
    widths = np.linalg.norm(points[[36, 42]] - points[[39, 45]], axis=1)
    closure = np.clip(1 - _lid_gaps(points) / widths / OPEN_ASPECT, 0, 1)

    # A lowered lid shows skin that the portrait does not.
    x, y, z = head.neutral[:BODY_END].T
    lowered = ramp((weights - person.weights)[head.blinks] + weights[head.index("eyeLookDown_L")] / 2, 0.05, 0.5)
    gain = head.photographed * (1 - np.where(x < 0, *lowered) * ramp(head.lids, 0.1, 0.45))
    # Children have smooth skin, and they and fair adults have faint brows.
    gain *= 1 - 0.5 * youth * random.random()
    gain *= 1 - (random.random() < 0.1 + youth) * random.uniform(0.3, 0.75) * ramp(y, 4.2, 4.9)
    base = (1 - gain) * person.smooth * (1 + 0.025 * random.standard_normal(BODY_END, np.float32))
    base *= 1 - random.uniform(0.1, 0.5) * head.throat
    lit = person.skin_tone * ramp(z, 7, 10.5)
    mouth = lit * random.uniform(0.2, 0.55)
    mouth[TEETH:] = (lit * ramp(z, 6, 10.5))[TEETH:] * random.uniform(0.9, 1.5)
    base, gloss = np.where(head.in_mouth, mouth, base), 0.25 * random.random() ** 2 * ~head.in_mouth
    skin = Mesh(vertices[:BODY_END], head.triangles, base, gain, person.texture, person.uv, gloss=gloss)

    look, texture = rotation_matrix(gaze[0], gaze[1], 0), _eye_texture(person, random)
    eyes, irises, lash = [], [], random.uniform(0.1, 0.32)
    for side, ball in enumerate(EYEBALLS):
        own = head.neutral[ball] - ((3.12 if side else -3.12), 3.6, 7.98)
        centre = (vertices[ball] - own).mean(0)
        radius = vertices[ball].std(0).mean() / own.std(0).mean()
        surface = centre + radius * own @ look
        lid = points[36 + 6 * side : 40 + 6 * side]
        shadow = 1 - 0.55 * ramp(surface[:, 1] - lid[1:3, 1].mean(), -0.45, 0)
        shadow *= 1 - 0.4 * ramp(abs(surface[:, 0] - centre[0]), 0.7, 1.4)
        eyes.append(Mesh(surface, head.eye_triangles[side], 0, shadow, texture, 32 + 32 * own[:, :2]))
        irises.append(centre + 1.62 * radius * look[2])
        margin, taper = _LID_CURVE @ lid, np.sin(np.linspace(0.3, 2.84, 13))[:, None]
        tips = margin + lash * taper * (0.5 if side else -0.5, 0.6 - 1.6 * closure[side], 1.3)
        lashes = sheet(np.stack([margin + np.array([0, 0.14, 0.08]), margin + np.array([0, -0.02, 0.09]), tips]))
        eyes.append(lashes._replace(base=0.15 * person.skin_tone, alpha=np.repeat([0.1, 0.7, 0.3], 13) + lash))
    return Face(skin, eyes, np.array(irises), closure, look[2])


def _eye_texture(person: Person, random: Generator) -> np.ndarray:
    """Return the 2 cm square around the pupil: sclera, limbus, iris, pupil and a glint."""
    radius = np.hypot(*np.mgrid[-32:33, -32:33]) / 32 / random.uniform(0.55, 0.64)
    sclera, pupil = (0.15 + 0.85 * person.skin_tone) * random.uniform(0.85, 1.25), random.uniform(0.25, 0.55)
    iris = min(person.iris_tone * random.uniform(0.5, 1.5), 0.65 * sclera)
    texture = np.interp(radius, (pupil, pupil + 0.1, 0.8, 0.93, 1.08), (0.03, iris, iris, 0.6 * iris, sclera))
    glint = random.integers(24, 41, 2).tolist()
    return cv2.circle(texture.astype(np.float32), glint, int(random.integers(4)), random.uniform(0.3, 1.2))
