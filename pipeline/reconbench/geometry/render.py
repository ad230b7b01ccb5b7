"""Textured, lit perspective views with mask, normals, and front and back depth."""

from typing import NamedTuple

import numpy as np

from reconbench.geometry.cameras import Camera
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.vectors import compiled, cross, dot, minus, row, times, unit

# Colour and mask average this many samples per side of a pixel. Depths and normals must not blend
# across edges, so they come from the pixel's centre, or else from the covered sample nearest to it.
SAMPLES = 3
# Many meshes pair each face with a blank twin of opposite winding. A face that is wound away from
# the camera competes as if it were farther by this fraction of its depth, so its twin is drawn.
BACK_FACE_DEPTH_BIAS = 1e-5
WARM, COOL = (1.0, 0.89, 0.81), (0.96, 0.95, 1.0)  # about 5,000 K and 7,000 K


class Light(NamedTuple):
    position: tuple[float, float, float] = (-2.5, 2.5, 3.0)  # in the viewer's frame
    colour: tuple[float, float, float] = (1.0, 1.0, 1.0)
    specular: float = 0.75
    roughness: float = 0.2
    spread: float = 0.0  # how far a large lamp reaches round a shape; 0 for a point


class View(NamedTuple):
    """Depths and normals are zero where the mask is."""

    image: np.ndarray  # [H, W, 3] uint8
    mask: np.ndarray  # [H, W] uint8: how much of the pixel is covered, out of 255
    normals: np.ndarray  # [H, W, 3] float32, in the viewer's frame, facing the camera
    front: np.ndarray  # [H, W] float32: distance along the ray to the first hit
    back: np.ndarray  # [H, W] float32: to the last hit


def random_light(random: np.random.Generator) -> Light:
    """An area lamp behind the camera, or a point lamp near one of (±2.5, ±2.5, 3)."""
    corner = (*np.copysign(2.5, random.random(2) - 0.5), 3.0) + (random.random(3) - 0.5)
    is_area = random.random() < 0.5
    x, y, z = (0.0, 0.0, 3.5) if is_area else corner
    red, green, blue = WARM + random.random() * np.subtract(COOL, WARM)
    gloss = random.uniform(0.6, 0.9), random.uniform(0.1, 0.25)
    return Light((x, y, z), (red, green, blue), *gloss, spread=0.5 if is_area else 0.0)


def render(mesh: Mesh, camera: Camera, light: Light, background: np.ndarray | None = None) -> View:
    """Draw a mesh given in the viewer's frame, over a uint8 `background` [H, W, 3] or white.

    Faces are opaque and two-sided, since the winding of real meshes cannot be trusted.
    """
    paint = mesh.any_paint
    eye = np.array([0, 0, camera.distance])
    vertices = mesh.vertices.copy()
    vertices[:, 2] -= camera.distance
    if (vertices[:, 2] >= 0).any():
        raise ValueError("the mesh reaches behind the camera")
    size = camera.size
    face, nearest, farthest = _rasterise(vertices, mesh.faces, size * SAMPLES, camera.focal)
    view = View(
        np.full((size, size, 3), 255, np.uint8) if background is None else background.copy(),
        np.zeros((size, size), np.uint8),
        np.zeros((size, size, 3), np.float32),
        np.zeros((size, size), np.float32),
        np.zeros((size, size), np.float32),
    )
    x, y, z = np.array(light.position) - eye
    _shade(
        view,
        (face, nearest, farthest),
        (vertices, mesh.faces),
        (paint.colours, paint.texture_of_face, paint.uv, paint.textures),
        light._replace(position=(x, y, z)),
        dot(light.position, light.position),  # so that the lamp's strength is 1 at the origin
        camera.focal,
    )
    return view


@compiled
def _rasterise(
    vertices: np.ndarray, faces: np.ndarray, size: int, focal: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per sample: the nearest face (-1 for none), and 1/|z| of the first and the last hit."""
    screen = np.empty((len(vertices), 3))  # column, row, 1/|z|, which is linear on the screen
    for v in range(len(vertices)):
        screen[v, 2] = -1 / vertices[v, 2]
        screen[v, 0] = (0.5 + focal * vertices[v, 0] * screen[v, 2]) * size - 0.5
        screen[v, 1] = (0.5 - focal * vertices[v, 1] * screen[v, 2]) * size - 0.5
    face = np.full((size, size), -1, np.int32)
    nearest = np.zeros((size, size))
    farthest = np.full((size, size), np.inf)
    depth_scales = np.ones(len(faces))
    for f in range(len(faces)):
        a, b, c = row(screen, faces[f, 0]), row(screen, faces[f, 1]), row(screen, faces[f, 2])
        left = max(int(np.ceil(min(a[0], b[0], c[0]))), 0)
        right = min(int(np.floor(max(a[0], b[0], c[0]))), size - 1)
        top = max(int(np.ceil(min(a[1], b[1], c[1]))), 0)
        bottom = min(int(np.floor(max(a[1], b[1], c[1]))), size - 1)
        ab, ac = minus(b, a), minus(c, a)
        area = ab[0] * ac[1] - ab[1] * ac[0]
        if left > right or abs(area) < 1e-12:
            continue
        # Rows run downwards, so a face that is wound towards the camera has a negative area.
        depth_scale = depth_scales[f] = 1 - BACK_FACE_DEPTH_BIAS if area > 0 else 1.0
        ab_x, ab_y, ac_x, ac_y = ab[0] / area, ab[1] / area, ac[0] / area, ac[1] / area
        for y in range(top, bottom + 1):
            first, last = left, right
            if right - left > 6:  # a long, slanted face covers little of its box
                b_at, c_at = -(y - a[1]) * ac_x - a[0] * ac_y, (y - a[1]) * ab_x + a[0] * ab_y
                first, last = _narrowed(first, last, b_at, ac_y)
                first, last = _narrowed(first, last, c_at, -ab_y)
                first, last = _narrowed(first, last, 1 - b_at - c_at, ab_y - ac_y)
            for x in range(first, last + 1):
                along_b = (x - a[0]) * ac_y - (y - a[1]) * ac_x
                along_c = (y - a[1]) * ab_x - (x - a[0]) * ab_y
                # The slack keeps rounding from opening a crack along a shared edge.
                if min(along_b, along_c, 1 - along_b - along_c) >= -1e-9:
                    closeness = a[2] + along_b * ab[2] + along_c * ac[2]
                    farthest[y, x] = min(farthest[y, x], closeness)
                    if closeness * depth_scale > nearest[y, x]:
                        nearest[y, x], face[y, x] = closeness * depth_scale, f
    for y in range(size):
        for x in range(size):
            if face[y, x] >= 0:
                nearest[y, x] /= depth_scales[face[y, x]]
    return face, nearest, farthest


@compiled
def _narrowed(first: int, last: int, at_zero: float, slope: float) -> tuple[int, int]:
    """To the columns in which a linear function is not negative, and one to spare."""
    if abs(slope) < 1e-7:
        return first, last
    crossing = int(min(max(-at_zero / slope, first), last))
    return (crossing, last) if slope > 0 else (first, min(crossing + 1, last))


@compiled
def _shade(
    view: View, hits: tuple, mesh: tuple, paint: tuple, light: Light, power: float, focal: float
) -> None:
    """Blinn-Phong without shadows, with the camera at the origin."""
    face, nearest, farthest = hits
    vertices, faces = mesh
    colours, texture_of_face, uv, textures = paint
    size, texels = len(face), textures.shape[1]
    blur = (light.roughness + light.spread) ** 2  # a large lamp's highlight is wide and faint
    peak = light.specular * light.roughness**2 / (4 * blur)
    total = np.empty(3)
    for pixel in range(len(view.mask) ** 2):
        i, j = divmod(pixel, len(view.mask))
        covered, least_offset = 0, SAMPLES
        total[:] = 0
        for y in range(i * SAMPLES, (i + 1) * SAMPLES):
            for x in range(j * SAMPLES, (j + 1) * SAMPLES):
                f = face[y, x]
                if f < 0:
                    continue
                covered += 1
                ray = (((x + 0.5) / size - 0.5) / focal, (0.5 - (y + 0.5) / size) / focal, -1.0)
                point = times(ray, 1 / nearest[y, x])
                a = row(vertices, faces[f, 0])
                ab, ac = minus(row(vertices, faces[f, 1]), a), minus(row(vertices, faces[f, 2]), a)
                across = cross(ab, ac)
                normal = times(unit(across), -1.0 if dot(across, ray) > 0 else 1.0)
                off_centre = abs(y % SAMPLES - SAMPLES // 2) + abs(x % SAMPLES - SAMPLES // 2)
                if off_centre < least_offset:
                    least_offset = off_centre
                    view.front[i, j] = np.sqrt(dot(ray, ray)) / nearest[y, x]
                    view.back[i, j] = np.sqrt(dot(ray, ray)) / farthest[y, x]
                    for axis in range(3):
                        view.normals[i, j, axis] = normal[axis]

                lamp, away = minus(light.position, point), unit(ray)
                to_lamp, strength = unit(lamp), power / dot(lamp, lamp)
                facing = (dot(normal, to_lamp) + light.spread) / (1 + light.spread)
                # The sky stands in for bounced light, and keeps the unlit side from looking flat.
                diffuse = 0.25 + 0.12 * normal[1] + 0.5 * strength * max(facing, 0.0)
                mirrored = max(dot(normal, unit(minus(to_lamp, away))), 0.0)
                gloss = strength * peak * np.exp((mirrored - 1) / blur)

                texture, texel_row, texel_column = texture_of_face[f], 0, 0
                if texture >= 0:
                    offset, scale = minus(point, a), 1 / max(dot(across, across), 1e-300)
                    to_b = dot(cross(offset, ac), across) * scale
                    to_c = dot(cross(ab, offset), across) * scale
                    u = (1 - to_b - to_c) * uv[f, 0, 0] + to_b * uv[f, 1, 0] + to_c * uv[f, 2, 0]
                    v = (1 - to_b - to_c) * uv[f, 0, 1] + to_b * uv[f, 1, 1] + to_c * uv[f, 2, 1]
                    texel_row = int(np.floor(-v * texels)) % texels
                    texel_column = int(np.floor(u * texels)) % texels
                for channel in range(3):
                    albedo = colours[f, channel]
                    if texture >= 0:
                        albedo *= textures[texture, texel_row, texel_column, channel] / 255
                    # No real surface is wholly black; one that is would show no shading.
                    lit = (0.06 + 0.94 * albedo) * diffuse + gloss
                    total[channel] += 255 * min(lit * light.colour[channel], 1.0)
        if covered:
            view.mask[i, j] = round(255 * covered / SAMPLES**2)
            for channel in range(3):
                behind = (SAMPLES**2 - covered) * view.image[i, j, channel]
                view.image[i, j, channel] = round((total[channel] + behind) / SAMPLES**2)
