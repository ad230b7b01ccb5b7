"""The storage layer of glTF 2.0: the GLB container, the JSON, buffers, accessors and Draco."""

import base64
import json
import struct
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import numpy as np

from reconbench.geometry.limits import CUT, MOST_ELEMENTS, check_count
from reconbench.geometry.mtl import ReadBeside

Json = dict[str, Any]

MAX_JSON_DEPTH = 100
GLB_HEADER_SIZE = 20  # including the length and type of the JSON chunk
DRACO = "KHR_draco_mesh_compression"
DRACO_FLOAT32 = 9  # draco::DT_FLOAT32
MESHOPT_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
COMPONENT_DTYPES = {
    5120: "i1",
    5121: "u1",
    5122: "<i2",
    5123: "<u2",
    5124: "<i4",
    5125: "<u4",
    5126: "<f4",
}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class Document:
    """A glTF or GLB file. Buffers are read when they are first needed."""

    def __init__(self, content: bytes, read_beside: ReadBeside) -> None:
        self.root, self._binary_chunk = _parse_container(content)
        _check_version(self.root.get("asset", {}).get("version", 2))
        self._read_beside = read_beside
        self._buffers: dict[int, memoryview] = {}
        for accessor in self.root.get("accessors", ()):
            check_count(accessor["count"], "values in an accessor", 3 * MOST_ELEMENTS)
        if "asset" not in self.root:
            raise ValueError("not glTF: its JSON has no 'asset'")

    def get_item(self, collection: str, index: int) -> Json:
        """Return entry `index` of the top-level array `collection`."""
        items = self.root.get(collection, ())
        if not 0 <= index < len(items):
            raise ValueError(f"it refers to {collection}[{index}], but has {len(items)}")
        return items[index]

    def read_uri(self, uri: str) -> bytes | None:
        """Return the content of a data URI or a file, or None if the file is missing."""
        if not uri.startswith("data:"):
            return self._read_beside(get_file_name(uri))
        media_type, _, data = uri.partition(",")
        return base64.b64decode(data) if media_type.endswith(";base64") else unquote_to_bytes(data)

    def read_view(self, index: int) -> memoryview:
        """Return the bytes of buffer view `index`."""
        view = self.get_item("bufferViews", index)
        start, length = view.get("byteOffset", 0), view["byteLength"]
        content = self._read_buffer(view["buffer"])[start : start + length]
        if len(content) < length or start < 0:
            for name in set(MESHOPT_EXTENSIONS).intersection(view.get("extensions", ())):
                raise ValueError(f"it is compressed with {name}; export it again without that")
            raise ValueError(f"truncated: bufferViews[{index}] extends past the end of its buffer")
        return content

    def read_accessor(self, index: int) -> np.ndarray:
        """Return the values [count, components] of accessor `index`, as floats if normalised."""
        accessor = self.get_item("accessors", index)
        dtype = _get_dtype(accessor)
        shape = accessor["count"], COMPONENT_COUNTS[accessor["type"]]
        if "bufferView" in accessor:
            values = self._read_array(accessor, shape, dtype)
        else:
            check_count(shape[0] * shape[1], "values in an accessor", 4 * MOST_ELEMENTS)
            values = np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            count, indices = sparse["count"], sparse["indices"]
            rows = self._read_array(indices, (count, 1), _get_dtype(indices))[:, 0]
            values = values.copy()
            values[rows] = self._read_array(sparse["values"], (count, shape[1]), dtype)
        return normalise_integers(values) if accessor.get("normalized") else values

    def read_primitive(self, primitive: Json) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        """Return a primitive's attributes by name, and its indices [N] if it has any."""
        attributes: dict[str, np.ndarray] = {}
        indices = None
        if DRACO in primitive.get("extensions", ()):
            attributes, indices = self._decode_draco(primitive)
        elif "indices" in primitive:
            indices = self._read_stored_accessor(primitive["indices"]).ravel()
        for name, index in primitive["attributes"].items():
            if name in attributes:
                continue
            if name == "POSITION":
                attributes[name] = self._read_stored_accessor(index)
            elif name.startswith(("COLOR_0", "TEXCOORD_", "JOINTS_", "WEIGHTS_")):
                attributes[name] = self.read_accessor(index)
        return attributes, indices

    def _read_stored_accessor(self, index: int) -> np.ndarray:
        """Read an accessor for which the default of all zeros would hide missing geometry."""
        accessor = self.get_item("accessors", index)
        if accessor["count"] and not accessor.keys() & {"bufferView", "sparse"}:
            extensions = ", ".join(self.root.get("extensionsUsed", ())) or "none"
            raise ValueError(f"accessors[{index}] has no data (extensions used: {extensions})")
        return self.read_accessor(index)

    def _decode_draco(self, primitive: Json) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        import DracoPy

        extension = primitive["extensions"][DRACO]
        content = bytes(self.read_view(extension["bufferView"]))
        try:
            decoded = DracoPy.decode(content)
        except Exception as error:  # its exceptions have no narrower base class
            raise ValueError(f"its Draco data is damaged ({error})") from None
        attributes = {}
        for name, unique_id in extension["attributes"].items():
            if (attribute := decoded.get_attribute_by_unique_id(unique_id)) is None:
                raise ValueError(f"its Draco data has no attribute {unique_id} for {name}")
            values = attribute["data"]
            accessor = self.get_item("accessors", primitive["attributes"][name])
            # DracoPy widens integers, some to floats, so `values.dtype` is not the stored one.
            if accessor.get("normalized") and attribute["data_type"] != DRACO_FLOAT32:
                values = normalise_integers(values.astype(_get_dtype(accessor)))
            attributes[name] = values
        return attributes, np.ravel(decoded.faces) if hasattr(decoded, "faces") else None

    def _read_buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.get_item("buffers", index).get("uri")
            if uri is None:
                self._buffers[index] = self._binary_chunk if index == 0 else memoryview(b"")
            elif (content := self.read_uri(uri)) is None:
                raise ValueError(f"its buffer {get_file_name(uri)} is missing")
            else:
                self._buffers[index] = memoryview(content)
        return self._buffers[index]

    def _read_array(self, source: Json, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        view_index, offset = source["bufferView"], source.get("byteOffset", 0)
        content, row_size = self.read_view(view_index), shape[1] * dtype.itemsize
        stride = self.get_item("bufferViews", view_index).get("byteStride") or row_size
        if not shape[0]:
            return np.zeros(shape, dtype)
        if (
            stride < row_size
            or not 0 <= offset <= len(content) - (shape[0] - 1) * stride - row_size
        ):
            raise ValueError(f"truncated: an accessor does not fit in bufferViews[{view_index}]")
        return np.ndarray(shape, dtype, content, offset, (stride, dtype.itemsize))


def normalise_integers(values: np.ndarray) -> np.ndarray:
    """Map integers to 0..1, or -1..1 if they are signed. Floats are returned unchanged."""
    if values.dtype.kind == "f":
        return values
    return np.maximum(values / np.iinfo(values.dtype).max, -1)


def get_file_name(uri: str) -> str:
    """Return the relative path that `uri` encodes."""
    return unquote(uri).replace("\\", "/")


def list_external_files(content: bytes) -> list[str]:
    """Return the names of the buffer and image files. Raise ValueError for invalid content."""
    root, _ = _parse_container(content)
    try:
        uris = [item.get("uri") for key in ("buffers", "images") for item in root.get(key, ())]
        return [get_file_name(uri) for uri in uris if uri and not uri.startswith("data:")]
    except (AttributeError, TypeError):
        raise ValueError("buffers and images must be arrays of objects") from None


def _get_dtype(accessor: Json) -> np.dtype:
    if (component_type := accessor["componentType"]) not in COMPONENT_DTYPES:
        raise ValueError(f"componentType {component_type} is not supported")
    return np.dtype(COMPONENT_DTYPES[component_type])


def _parse_container(content: bytes) -> tuple[Json, memoryview]:
    """Return the JSON root, and the binary chunk, which is empty unless the file is GLB."""
    if not content.startswith(b"glTF"):
        return _parse_json(content), memoryview(b"")
    if len(content) < GLB_HEADER_SIZE:
        raise ValueError(CUT)
    version, length, json_length = struct.unpack_from("<3I", content, 4)
    _check_version(version)
    if len(content) < max(length, json_end := GLB_HEADER_SIZE + json_length):
        raise ValueError(CUT)
    root = _parse_json(content[GLB_HEADER_SIZE:json_end].rstrip(b"\0"))
    return root, memoryview(content)[json_end + 8 :]  # after the binary chunk's length and type


def _check_version(version: int | str) -> None:
    if str(version).partition(".")[0] != "2":
        raise ValueError(f"glTF version {version} is not supported; export it as glTF 2.0")


def _parse_json(content: bytes) -> Json:
    depth_error = ValueError(f"its JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels")
    try:
        root = json.loads(content)
    except RecursionError:
        raise depth_error from None
    except ValueError as error:
        raise ValueError(f"truncated, or not glTF: invalid JSON ({error})") from None
    containers = [root] if isinstance(root, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        containers = [
            child
            for parent in containers
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if containers:
        raise depth_error
    if not isinstance(root, dict):
        raise ValueError("not glTF: its JSON is not an object")
    return root
