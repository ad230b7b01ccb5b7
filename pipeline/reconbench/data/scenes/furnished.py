"""Scenes made of a data set's shapes on a patterned floor, seen by a rig like X-NeRF's."""

import numpy as np
from PIL import Image

from reconbench.data.scenes.store import Scene, usual_roles
from reconbench.geometry.cameras import UPRIGHT, Camera, turn
from reconbench.geometry.mesh import TEXTURE_SIZE, Mesh, Paint, joined
from reconbench.geometry.render import Light, render
from reconbench.geometry.rgbd import Pinhole, View

VIEWS = 7
FLOOR = 0.75  # half its side, in metres: it fills the pictures, and stays in front of the cameras
LAMP = np.array([0.5, 3.0, 1.0])
Z_UP = UPRIGHT["z"].T  # from the shapes' frame, where y is up


def furnish(shapes: list[Mesh], width: int, random: np.random.Generator) -> Scene:
    first = random.uniform(0, 360)
    placed = [
        _placed(shape, first + 360 * n / len(shapes), random) for n, shape in enumerate(shapes)
    ]
    room = joined([_floor(random), *placed])
    azimuths = (np.arange(VIEWS) + random.uniform(-0.2, 0.2, VIEWS)) * 360 / VIEWS
    views = [_view(room, turn(each, random.uniform(50, 65)), width) for each in azimuths]
    return Scene(views, usual_roles(VIEWS))


def _placed(shape: Mesh, bearing: float, random: np.random.Generator) -> Mesh:
    vertices = shape.normalised().rotated(turn(random.uniform(0, 360), 0)).vertices
    vertices = vertices * random.uniform(0.15, 0.22)
    foot = turn(bearing, 0) @ (0, -vertices[:, 1].min(), 0.14)
    return shape.with_vertices(vertices + foot)


def _floor(random: np.random.Generator) -> Mesh:
    def blotches(count: int, resampling: Image.Resampling) -> Image.Image:
        noise = Image.fromarray(random.integers(0, 256, (count, count, 3), np.uint8))
        return noise.resize((TEXTURE_SIZE, TEXTURE_SIZE), resampling)

    tiles, clouds = blotches(16, Image.Resampling.NEAREST), blotches(6, Image.Resampling.BICUBIC)
    uv, faces = (
        np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32),
        np.array([[0, 1, 2], [0, 2, 3]]),
    )
    texture = np.array(Image.blend(tiles, clouds, 0.6))[None]
    paint = Paint(np.ones((2, 3), np.float32), np.zeros(2, np.int32), uv[faces], texture)
    return Mesh(np.insert(FLOOR * (2.0 * uv - 1), 1, 0, axis=1).astype(float), faces, paint)


def _view(room: Mesh, rotation: np.ndarray, width: int) -> View:
    """The middle of a square picture, at 16:9."""
    square, height = Camera(width, focal=1.4, distance=1.0), round(width * 9 / 16)
    x, y, z = rotation @ LAMP
    seen, top = (
        render(room.rotated(rotation), square, Light((x, y, z), specular=0)),
        (width - height) // 2,
    )
    pose = np.eye(4)
    pose[:3, :3] = Z_UP @ rotation.T @ np.diag([1, -1, -1])
    pose[:3, 3] = Z_UP @ rotation.T @ (0, 0, square.distance)
    middle, focal = (width - 1) / 2, square.focal * width
    camera = Pinhole((width, height), (focal, focal), (middle, middle - top), pose)
    depth = (seen.front * -square.rays()[..., 2]).astype(np.float32)
    return View(camera, seen.image[top : top + height], depth[top : top + height])
