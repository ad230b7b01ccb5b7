"""Triangle meshes, and points sampled on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

PLAIN_COLOUR = (0.7, 0.7, 0.7)
TEXTURE_SIZE = 256
COLOUR_SAMPLE_COUNT = 2**16


class Surface(NamedTuple):
    points: np.ndarray  # [N, 3] float32
    normals: np.ndarray  # [N, 3] float32, unit length


@dataclass(frozen=True)
class Paint:
    """The colour of each face, which multiplies its texture if it has one."""

    colours: np.ndarray  # [F, 3] float32 in 0..1
    texture_of_face: np.ndarray  # [F] int32; -1 for none
    uv: np.ndarray  # [F, 3, 2] float32; v points up
    textures: np.ndarray  # [T, TEXTURE_SIZE, TEXTURE_SIZE, 3] uint8

    @classmethod
    def plain(cls, colours: np.ndarray) -> Self:
        return cls(
            colours.astype(np.float32),
            np.full(len(colours), -1, np.int32),
            np.zeros((len(colours), 3, 2), np.float32),
            np.zeros((0, TEXTURE_SIZE, TEXTURE_SIZE, 3), np.uint8),
        )

    @classmethod
    def from_textures(
        cls, colours: np.ndarray, texture_of_face: np.ndarray, uv: np.ndarray, textures: np.ndarray
    ) -> Self:
        """Return a Paint that uses `colours` only for the faces without a texture."""
        colours = np.where(texture_of_face[:, None] < 0, colours, 1).astype(np.float32)
        return cls(colours, texture_of_face.astype(np.int32), uv, textures)

    def of_faces(self, keep: np.ndarray) -> "Paint":
        return Paint(self.colours[keep], self.texture_of_face[keep], self.uv[keep], self.textures)


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # [V, 3] float64, so that map coordinates keep their millimetres
    faces: np.ndarray  # [F, 3] int64
    paint: Paint | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 3)), np.zeros((0, 3), np.int64))

    @property
    def bounds(self) -> np.ndarray:
        """[2, 3]: the lowest and the highest corner."""
        by_axis = np.ascontiguousarray(self.vertices.T)
        return np.stack([by_axis.min(axis=1), by_axis.max(axis=1)])

    @property
    def area(self) -> float:
        return float(self.face_areas.sum())

    @cached_property
    def face_areas(self) -> np.ndarray:
        """The area of each face [F]."""
        # Axis by axis, which is several times quicker than `np.cross` on rows of three.
        by_axis = np.ascontiguousarray(self.vertices.T)
        a, b, c = (by_axis.take(corner, axis=1) for corner in self.faces.T)
        (x, y, z), (u, v, w) = b - a, c - a
        return np.sqrt((y * w - z * v) ** 2 + (z * u - x * w) ** 2 + (x * v - y * u) ** 2) / 2

    @property
    def any_paint(self) -> Paint:
        """Its own, or else plain grey."""
        return self.paint or Paint.plain(np.tile(PLAIN_COLOUR, (len(self.faces), 1)))

    @property
    def mean_colour(self) -> np.ndarray:
        """The area-weighted mean RGB colour [3] in 0..1, with textures sampled as when rendered."""
        paint = self.any_paint
        weights = self.face_areas / self.area
        is_textured = paint.texture_of_face >= 0
        colour = weights[~is_textured] @ paint.colours[~is_textured]
        if (textured_fraction := weights[is_textured].sum()) > 0:
            texture_colour = _average_textures(paint.of_faces(is_textured), weights[is_textured])
            colour += textured_fraction * texture_colour
        return colour.clip(0, 1)

    def with_vertices(self, vertices: np.ndarray) -> Self:
        return replace(self, vertices=vertices)

    def rotated(self, rotation: np.ndarray) -> Self:
        return self.with_vertices(self.vertices @ rotation.T)

    def normalised(self, like: "Mesh | None" = None) -> Self:
        """Moved and scaled by what would centre the box of `like` and make its longest side 1."""
        low, high = (like or self).bounds
        return self.with_vertices((self.vertices - (low + high) / 2) / (high - low).max())

    def sample(self, count: int, random: np.random.Generator) -> Surface:
        """Independent points, uniform by area, so that any run of them is a fair sample too."""
        from reconbench.geometry.sampling import points_on_faces  # late: reading needs no Numba

        if not 0 < self.area < np.inf:
            raise ValueError(f"a mesh with an area of {self.area} cannot be sampled")
        draws = random.random((count, 3))
        return Surface(*points_on_faces(self.vertices, self.faces, self.face_areas, draws))


def _average_textures(paint: Paint, face_weights: np.ndarray) -> np.ndarray:
    """Estimate the weighted mean colour [3] in 0..1 of faces that all have a texture."""
    samples = np.random.default_rng(0).random((COLOUR_SAMPLE_COUNT, 3))
    quantiles = (np.arange(COLOUR_SAMPLE_COUNT) + samples[:, 0]) / COLOUR_SAMPLE_COUNT
    cumulative_weights = np.cumsum(face_weights)
    face_index = np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])
    # The gaps between two sorted uniform values are uniform barycentric coordinates.
    barycentric = np.diff(np.sort(samples[:, 1:]), prepend=0, append=1)  # [N, 3]
    uv = np.einsum("nc,ncd->dn", barycentric, paint.uv[face_index])
    column, row = (np.floor(uv * [[TEXTURE_SIZE], [-TEXTURE_SIZE]]) % TEXTURE_SIZE).astype(int)
    texels = paint.textures[paint.texture_of_face[face_index], row, column] / 255
    return (texels * paint.colours[face_index]).mean(axis=0)


def joined(meshes: list[Mesh]) -> Mesh:
    parts, vertices, textures = [], 0, 0
    for mesh in meshes:
        paint = mesh.any_paint
        texture = np.where(paint.texture_of_face < 0, -1, paint.texture_of_face + textures)
        parts.append(
            (mesh.vertices, mesh.faces + vertices, paint.colours, texture, paint.uv, paint.textures)
        )
        vertices, textures = vertices + len(mesh.vertices), textures + len(paint.textures)
    points, faces, *painted = map(np.concatenate, zip(*parts, strict=True))
    return Mesh(points, faces, Paint(*painted))
