"""One render: a dressed head in front of a background, with its labels."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge_align.runtime.frames import box_around
from edge_align.training.rendering import props
from edge_align.training.rendering.convention import corrected_picks, with_ibug_lips_and_lids
from edge_align.training.rendering.face import new_face, rotation_matrix
from edge_align.training.rendering.head import Head
from edge_align.training.rendering.lighting import lit
from edge_align.training.rendering.portrait import Person
from edge_align.training.rendering.rasteriser import FAR, Mesh, draw, ramp, vertex_normals

_FIELD_CM, _SUPERSAMPLING = 30, 1.5
_DEPTH_TOLERANCE_CM = 0.55
_SHUT = 0.8


class Labels(NamedTuple):
    """As `Face` gives them, pairs being the person's right and left."""

    points: np.ndarray  # (68, 2)
    hidden: np.ndarray  # (68,) Turned away, or occluded.
    pose: np.ndarray  # Yaw, pitch and roll.
    irises: np.ndarray  # (2, 2) NaN for an eye that is shut or hidden.
    closure: np.ndarray  # (2,) NaN for a hidden eye.
    gaze: np.ndarray  # Yaw and pitch. NaN if neither iris shows.


class Render(NamedTuple):
    image: np.ndarray
    box: np.ndarray
    labels: Labels


def random_pose(random: Generator, most_yaw: float) -> np.ndarray:
    pitch = random.uniform(-50, 50) if random.random() < 0.25 else np.clip(random.normal(0, 13), -50, 50)
    return np.array([random.uniform(-most_yaw, most_yaw), pitch, random.normal(0, 8)])


def render(head: Head, person: Person, scene: np.ndarray, pose: np.ndarray, side: int, random: Generator) -> Render:
    """Render a grey square of `side` pixels, twice the face's width, in front of the grey picture `scene`."""
    youth = random.uniform(0.3, 1) * (random.random() < 0.2)
    face, backdrop = new_face(head, person, youth, random), scene.astype(np.float32) / 255
    vertices, landmarks = face.skin.vertices, face.skin.vertices[head.landmarks]
    normals, centre = vertex_normals(vertices, head.triangles), landmarks[[0, 8, 16, 27, 30]].mean(0)
    rotation, distance = rotation_matrix(*pose), random.uniform(50, 200)
    points = (head.points(vertices, normals, centre + distance * rotation[:, 2]) - centre) @ rotation

    def posed(mesh: Mesh) -> Mesh:
        return mesh._replace(vertices=(mesh.vertices - centre) @ rotation)

    # The shoulders follow the head only in part, about a joint in the neck.
    neck, turn = np.array([0, -6, -1], np.float32), rotation_matrix(*(pose * (random.uniform(0.5, 1), 0.35, 0.4)))
    shirt, skin = props.shirt(backdrop, random), posed(face.skin)
    # The head's own shoulders are tucked inside the shirt.
    tucked = vertices.clip(np.array([-6, -99, -7.5], np.float32), np.array([6, 99, 99], np.float32))
    chest, collar = (each @ turn + ((neck - centre) @ rotation - neck @ turn) for each in (shirt.vertices, tucked))
    skin = skin._replace(vertices=skin.vertices + head.torso[:, None] * (collar - skin.vertices))
    meshes = [skin, *map(posed, face.eyes), shirt._replace(vertices=chest)]
    bare = len(meshes) - 1

    hair_tone = person.hair_tone if random.random() < 0.7 else 0.05 + 0.65 * random.random() ** 2
    if random.random() < 0.14 and not youth:
        meshes.append(posed(props.beard(head, vertices, normals, hair_tone, random)))
    if random.random() < 0.1 and landmarks[62, 1] - landmarks[66, 1] > 1:
        meshes.append(posed(props.tongue(landmarks, person.skin_tone, random)))
    if random.random() < 0.93 - 0.3 * youth:
        meshes += map(posed, props.hair(head, vertices, hair_tone, random))
    if random.random() < 0.12:
        meshes += map(posed, props.hat(head, vertices, backdrop, random))
    if random.random() < 0.18:
        meshes += map(posed, props.glasses(landmarks, random))
    if (occluder := random.random()) < 0.22:
        near = points[random.choice([*range(2, 15), 36, 45, 48, 54, 57, 57, 66, 66]), :2]
        target = np.r_[near + random.normal((0, -1.5), 1.5), points[:, 2].max()]
        hand = occluder < 0.13
        meshes.append(
            props.hand(target, person.skin_tone, random) if hand else props.held_object(target, backdrop, random)
        )
    meshes = [mesh._replace(vertices=mesh.vertices.astype(np.float32)) for mesh in meshes]
    meshes = lit(meshes, [skin._replace(triangles=head.skin_triangles), *meshes[bare + 1 :]], random)

    large = round(side * _SUPERSAMPLING)
    scale, middle = large / _FIELD_CM * random.uniform(0.95, 1.05), large * random.normal((0.5, 0.52), 0.01)

    def project(each: np.ndarray) -> np.ndarray:
        zoom = scale * distance / np.maximum(distance - each[:, 2], 10)
        return np.stack([middle[0] + zoom * each[:, 0], middle[1] - zoom * each[:, 1], each[:, 2]]).T

    image = cv2.resize(cv2.GaussianBlur(backdrop, (0, 0), 0.3 + 2.2 * random.random() ** 2), (large, large))
    if random.random() < 0.15:  # A studio's backdrop, of any tone.
        image = 0.1 * random.random() * image + np.float32(random.uniform(-0.1, 1.3))
    image, depth = image * random.uniform(0.4, 1.3), np.full((large, large), FAR, np.float32)
    marks = project(np.r_[points, (face.irises - centre) @ rotation])
    for index, mesh in enumerate(meshes):
        if index == bare:
            turned_away = _behind(marks, depth)
        draw(mesh, project(mesh.vertices), depth, image)
    hidden = _behind(marks, depth)
    image = cv2.resize(cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 0.9)), (side, side))

    flat = (marks[:, :2] + 0.5) * side / large - 0.5
    eye_hidden = hidden[36:48].reshape(2, 6).sum(1) > 3
    no_iris, gaze = eye_hidden | hidden[68:] | (face.closure > _SHUT), face.gaze @ rotation
    labels = Labels(
        flat[:68],
        hidden[:68],
        pose,
        np.where(no_iris[:, None], np.nan, flat[68:]),
        np.where(eye_hidden, np.nan, face.closure),
        np.where(no_iris.all(), np.nan, np.degrees([np.arctan2(gaze[0], gaze[2]), np.arcsin(gaze[1])])),
    )
    return Render(cv2.convertScaleAbs(image.clip(0), alpha=255), _box(flat[:68][~turned_away[:68]], random), labels)


def with_neighbour(scene: np.ndarray, portrait: np.ndarray, picks: np.ndarray, random: Generator) -> np.ndarray:
    """Paste a portrait into the scene, so that part of another face will lie just beside the rendered one."""
    side, (left, top, width, _) = len(scene), box_around(picks[:68, :2])
    scale = side / 2 / width * random.uniform(0.75, 1.15)
    centre = side * np.array([0.5 + random.choice((-1, 1)) * random.uniform(0.36, 0.55), random.normal(0.5, 0.12)])
    matrix = cv2.getRotationMatrix2D((left + width / 2, top + width / 2), random.normal(0, 12), scale)
    matrix[:, 2] += centre - (left + width / 2, top + width / 2)
    pasted = cv2.warpAffine(portrait, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
    columns, rows = (np.mgrid[:side, :side][::-1] - centre[:, None, None]) / (scale * width)
    alpha = ramp(np.hypot(columns / 0.62, rows / 0.85), 1.05, 0.95)
    return (alpha * pasted + (1 - alpha) * cv2.resize(scene, (side, side))).astype(np.uint8)


def as_photographed(portrait: np.ndarray, picks: np.ndarray, random: Generator) -> Render:
    """Label a portrait itself from its (70, 3) points, as renders are. Its pose, closure and gaze are unknown."""
    points, irises = np.split(with_ibug_lips_and_lids(corrected_picks(picks))[:, :2], [68])
    unknown = np.full(3, np.nan)
    labels = Labels(points, np.zeros(len(points), bool), unknown, irises, unknown[:2], unknown[:2])
    return Render(portrait, _box(points, random), labels)


def _behind(marks: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Say which (column, row, z) marks are covered in all of a small neighbourhood, so that an outline is visible."""
    offsets = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)]) * len(depth) / 220
    columns, rows = (marks[:, None, :2] + offsets).round().astype(int).clip(0, len(depth) - 1).T
    return depth[rows, columns].min(0) > marks[:, 2] + _DEPTH_TOLERANCE_CM


def _box(points: np.ndarray, random: Generator) -> np.ndarray:
    left, top, side, _ = box_around(points)
    new_side = side * random.normal(1, 0.04)
    return np.r_[random.normal((left, top), 0.025 * side) + (side - new_side) / 2, new_side, new_side]
