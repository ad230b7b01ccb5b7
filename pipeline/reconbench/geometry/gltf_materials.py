"""The base colours of glTF primitives: material factors, textures and vertex colours."""

from dataclasses import replace

import numpy as np

from reconbench.geometry.gltf_document import Document, Json, get_file_name, normalise_integers
from reconbench.geometry.image_files import read_texture
from reconbench.geometry.mesh import PLAIN_COLOUR, TEXTURE_SIZE, Paint
from reconbench.geometry.polygons import average_corner_colours

GAMMA = 2.2  # glTF's factors are linear, and ours are display values
CLAMP_TO_EDGE, MIRRORED_REPEAT = 33071, 33648


class MaterialReader:
    """Builds each primitive's Paint, whose texture indices refer to `stack_textures()`."""

    def __init__(self, document: Document, warnings: list[str]) -> None:
        self._document, self._warnings = document, warnings
        self._images: dict[int, np.ndarray | None] = {}
        self._textures: list[np.ndarray] = []
        self._texture_indices: dict[tuple, int] = {}

    def stack_textures(self) -> np.ndarray:
        """Return the textures [T, TEXTURE_SIZE, TEXTURE_SIZE, 3] of all primitives read so far."""
        return np.array(self._textures, np.uint8).reshape(-1, TEXTURE_SIZE, TEXTURE_SIZE, 3)

    def read_paint(
        self, primitive: Json, attributes: dict[str, np.ndarray], faces: np.ndarray
    ) -> Paint:
        """Return the Paint of `faces` [F, 3], which index the primitive's `attributes`."""
        vertex_colours = None
        if "COLOR_0" in attributes:
            vertex_colours = normalise_integers(attributes["COLOR_0"])[:, :3]
        if "material" not in primitive:
            # The mesh libraries that write no material store display values, not linear ones.
            if vertex_colours is not None:
                return Paint.plain(average_corner_colours(vertex_colours, faces))
            return Paint.plain(np.tile(PLAIN_COLOUR, (len(faces), 1)))

        factor, texture_info = _get_base_colour(
            self._document.get_item("materials", primitive["material"])
        )
        colours = np.tile(factor ** (1 / GAMMA), (len(faces), 1))
        if vertex_colours is not None:
            colours *= average_corner_colours(vertex_colours.clip(0) ** (1 / GAMMA), faces)
        paint = Paint.plain(colours)
        if texture_info is None or (uv := _transform_uv(texture_info, attributes)) is None:
            return paint
        return self._add_texture(paint, texture_info["index"], uv[faces])

    def _add_texture(self, paint: Paint, index: int, uv: np.ndarray) -> Paint:
        texture = self._document.get_item("textures", index)
        # Extensions such as EXT_texture_webp hold the source when there is no fallback image.
        holders = (texture, *texture.get("extensions", {}).values())
        source = next((holder["source"] for holder in holders if "source" in holder), None)
        if source is None or (image := self._read_image(source)) is None:
            return paint
        sampler = {}
        if "sampler" in texture:
            sampler = self._document.get_item("samplers", texture["sampler"])
        uv = np.nan_to_num(uv.astype(np.float32), posinf=0, neginf=0)
        columns, uv[..., 0] = _unwrap_axis(uv[..., 0], sampler.get("wrapS"))
        rows, uv[..., 1] = _unwrap_axis(uv[..., 1], sampler.get("wrapT"))
        cache_key = (source, rows.tobytes(), columns.tobytes())
        if cache_key not in self._texture_indices:
            self._texture_indices[cache_key] = len(self._textures)
            self._textures.append(image[np.ix_(rows, columns)])
        uv[..., 1] = 1 - uv[..., 1]
        texture_of_face = np.full(len(uv), self._texture_indices[cache_key], np.int32)
        return replace(paint, texture_of_face=texture_of_face, uv=uv)

    def _read_image(self, index: int) -> np.ndarray | None:
        if index not in self._images:
            image, name = self._document.get_item("images", index), f"images[{index}]"
            if "bufferView" in image:
                content = bytes(self._document.read_view(image["bufferView"]))
            else:
                uri = image.get("uri", "data:")
                content = self._document.read_uri(uri) or b""
                name = name if uri.startswith("data:") else get_file_name(uri)
            self._images[index] = read_texture(content)
            if self._images[index] is None:
                self._warnings.append(
                    f"texture {name} is missing or unreadable; using a plain colour"
                )
        return self._images[index]


def _unwrap_axis(coordinates: np.ndarray, wrap_mode: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Express `wrap_mode` along one axis as repetition, which is all that the renderer supports.

    Return the texel indices [TEXTURE_SIZE] that resample the image, and the coordinates in it.
    """
    texels = np.arange(TEXTURE_SIZE)
    if wrap_mode not in (CLAMP_TO_EDGE, MIRRORED_REPEAT):
        return texels, coordinates
    # In eighths, so that primitives share an image and a slight overshoot costs no resolution.
    low, high = np.round(8 * np.r_[coordinates.min(initial=0), coordinates.max(initial=1)]) / 8
    if wrap_mode == MIRRORED_REPEAT and high - low > 1:
        return np.r_[texels[::2], texels[::-2]], coordinates / 2
    texels = (low * TEXTURE_SIZE + (texels + 0.5) * (high - low)).clip(0, TEXTURE_SIZE - 1)
    return texels.astype(int), ((coordinates - low) / (high - low)).clip(1e-4, 1 - 1e-4)


def _get_base_colour(material: Json) -> tuple[np.ndarray, Json | None]:
    """Return the linear colour factor [3] and the textureInfo of `material`."""
    prefix, model = "baseColor", material.get("pbrMetallicRoughness", {})
    if diffuse := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        prefix, model = "diffuse", diffuse
    factor = np.array(model.get(f"{prefix}Factor", (1, 1, 1))[:3], float)
    return np.nan_to_num(factor).clip(0, 1), model.get(f"{prefix}Texture")


def _transform_uv(texture_info: Json, attributes: dict[str, np.ndarray]) -> np.ndarray | None:
    """Return the coordinates [V, 2], v down, at which `texture_info` samples its image."""
    transform = texture_info.get("extensions", {}).get("KHR_texture_transform", {})
    uv = attributes.get(f"TEXCOORD_{transform.get('texCoord', texture_info.get('texCoord', 0))}")
    if uv is None:
        return None
    cos, sin = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
    scaled = uv * np.array(transform.get("scale", 1), float)
    return scaled @ [[cos, -sin], [sin, cos]] + transform.get("offset", 0)
