"""The features of glTF 2.0 that decide a mesh's geometry and colour, and invalid files."""

import base64
import io
import json

import DracoPy
import numpy as np
import pytest
from PIL import Image

from helpers import as_trimesh, box
from reconbench.errors import BadFileError
from reconbench.geometry.cameras import Camera
from reconbench.geometry.mesh_files import CloudError, NoSurfaceError, companions, parse_mesh
from reconbench.geometry.render import Light, render

BOX = box((0, 0, 0), (1, 2, 3))
COMPONENT_TYPES = {"uint8": 5121, "uint16": 5123, "float32": 5126}
QUARTER_TURN_ABOUT_Z = [0, 0, 0.5**0.5, 0.5**0.5]
RED, GREEN, BLUE, WHITE = *np.eye(3), np.ones(3)


class GltfBuilder:
    """A glTF file with one node that shows BOX."""

    def __init__(self):
        self.root = {"asset": {"version": "2.0"}, "buffers": [], "bufferViews": [], "accessors": []}
        self.attributes = {"POSITION": self.add_accessor(BOX.vertices)}
        indices = self.add_accessor(BOX.faces.reshape(-1, 1), "uint16")
        self.primitive = {"attributes": self.attributes, "indices": indices}
        self.mesh, self.node = {"primitives": [self.primitive]}, {"mesh": 0}
        self.root |= {"meshes": [self.mesh], "nodes": [self.node], "scenes": [{"nodes": [0]}]}

    def add_view(self, content):
        index = len(self.root["buffers"])
        uri = "data:application/octet-stream;base64," + base64.b64encode(content).decode()
        self.root["buffers"].append({"uri": uri, "byteLength": len(content)})
        self.root["bufferViews"].append({"buffer": index, "byteLength": len(content)})
        return index

    def add_accessor(self, values, dtype="float32", **fields):
        values = np.array(values, dtype)
        fields["type"] = {1: "SCALAR", 16: "MAT4"}.get(values.shape[1], f"VEC{values.shape[1]}")
        fields |= {"componentType": COMPONENT_TYPES[dtype], "count": len(values)}
        self.root["accessors"].append(fields | {"bufferView": self.add_view(values.tobytes())})
        return len(self.root["accessors"]) - 1

    def add_texture(self, texture_info, sampler=None):
        """Use an image whose quadrants are red and green above blue and white."""
        png = io.BytesIO()
        Image.fromarray(np.uint8(255 * np.array([[RED, GREEN], [BLUE, WHITE]]))).save(png, "PNG")
        model = {"baseColorTexture": {"index": 0, **texture_info}}
        self.root["images"] = [{"bufferView": self.add_view(png.getvalue())}]
        self.root["materials"] = [{"pbrMetallicRoughness": model}]
        self.root |= {"textures": [{"source": 0, "sampler": 0}], "samplers": [sampler or {}]}
        self.primitive["material"] = 0

    def read(self):
        return parse_mesh("a.gltf", json.dumps(self.root).encode(), {}.get)


@pytest.fixture
def gltf():
    return GltfBuilder()


def assert_is_box(mesh, low, high):
    np.testing.assert_allclose(mesh.bounds, [low, high], atol=1e-6)
    assert as_trimesh(mesh).volume == pytest.approx(np.prod(np.subtract(high, low)))


def test_node_morph_weights_override_those_of_the_mesh(gltf):
    gltf.primitive["targets"] = [{"POSITION": gltf.add_accessor(BOX.vertices)}]
    gltf.mesh["weights"], gltf.node["weights"] = [5], [0.5]
    assert_is_box(gltf.read(), (0, 0, 0), (1.5, 3, 4.5))


def test_sparse_accessor_replaces_positions(gltf):
    rows = np.flatnonzero(BOX.vertices[:, 0]).astype(np.uint8)
    values = np.float32(BOX.vertices[rows] * [4, 1, 1])
    gltf.root["accessors"][0]["sparse"] = {
        "count": 4,
        "indices": {"bufferView": gltf.add_view(rows.tobytes()), "componentType": 5121},
        "values": {"bufferView": gltf.add_view(values.tobytes())},
    }
    assert_is_box(gltf.read(), (0, 0, 0), (4, 2, 3))


def test_strip_keeps_its_winding_and_omits_joining_triangles(gltf):
    gltf.attributes["POSITION"] = gltf.add_accessor([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)])
    gltf.primitive |= {"mode": 5, "indices": gltf.add_accessor(np.c_[[0, 1, 2, 3, 3]], "uint8")}
    assert as_trimesh(gltf.read()).triangles_cross.tolist() == [[0, 0, 1]] * 2


def test_optional_instancing_applies_before_the_node_transform(gltf):
    attributes = {
        "TRANSLATION": gltf.add_accessor([[10, 0, 0]]),
        "ROTATION": gltf.add_accessor([QUARTER_TURN_ABOUT_Z]),
        "SCALE": gltf.add_accessor([[-2, 1, 1]]),
    }
    gltf.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    gltf.node["scale"], gltf.root["extensionsUsed"] = [2, 1, 1], ["EXT_mesh_gpu_instancing"]
    assert_is_box(gltf.read(), (16, -2, 0), (20, 0, 3))


def test_skin_blends_the_joint_transforms(gltf):
    gltf.root["nodes"] += [{"translation": [4, 0, 0]}, {"translation": [0, 10, 0]}]
    inverse_binds = np.tile(np.eye(4).ravel(), (2, 1))
    inverse_binds[1, 13] = -5
    gltf.root["skins"] = [
        {"joints": [1, 2], "inverseBindMatrices": gltf.add_accessor(inverse_binds)}
    ]
    gltf.attributes["JOINTS_0"] = gltf.add_accessor([[0, 1, 0, 0]] * 8, "uint8")
    gltf.attributes["WEIGHTS_0"] = gltf.add_accessor(
        [[204, 51, 0, 0]] * 8, "uint8", normalized=True
    )
    gltf.node |= {"skin": 0, "scale": [9, 9, 9]}
    assert_is_box(gltf.read(), (3.2, 1, 0), (4.2, 3, 3))


def test_invisible_node_is_omitted(gltf):
    hidden = {
        "mesh": 0,
        "scale": [9] * 3,
        "extensions": {"KHR_node_visibility": {"visible": False}},
    }
    gltf.root["nodes"].append(hidden)
    gltf.node["children"] = [1]
    assert_is_box(gltf.read(), (0, 0, 0), (1, 2, 3))


def test_long_node_chain_is_read(gltf):
    chain = [{"translation": [1, 0, 0], "children": [index + 1]} for index in range(2000)]
    gltf.root["nodes"] = [*chain, gltf.node]
    assert_is_box(gltf.read(), (2000, 0, 0), (2001, 2, 3))


def test_points_are_transformed_by_their_node(gltf):
    gltf.mesh["primitives"] = [{"attributes": gltf.attributes, "mode": 0}]
    gltf.node["translation"] = [1, 1, 1]
    with pytest.raises(CloudError) as raised:
        gltf.read()
    assert raised.value.points.tolist() == (BOX.vertices + 1).tolist()


def test_draco_gives_geometry_texture_coordinates_and_colours(gltf):
    uv, colours = np.full((8, 2), 0.75), np.tile(np.uint8([255, 0, 255]), (8, 1))
    content = DracoPy.encode(BOX.vertices, BOX.faces, 24, tex_coord=uv, colors=colours)
    decoded = DracoPy.decode(content)
    unique_ids = {
        name: decoded.get_attribute_by_type(attribute_type)["unique_id"]
        for name, attribute_type in {"POSITION": 0, "COLOR_0": 2, "TEXCOORD_0": 3}.items()
    }
    gltf.attributes["TEXCOORD_0"] = gltf.add_accessor(uv)
    gltf.attributes["COLOR_0"] = gltf.add_accessor(colours, "uint8", normalized=True)
    for accessor in gltf.root["accessors"]:
        del accessor["bufferView"]
    extension = {"bufferView": gltf.add_view(content), "attributes": unique_ids}
    gltf.primitive["extensions"] = {"KHR_draco_mesh_compression": extension}
    gltf.root["extensionsRequired"] = ["KHR_draco_mesh_compression"]
    gltf.add_texture({})
    mesh = gltf.read()
    assert_is_box(mesh, (0, 0, 0), (1, 2, 3))
    assert mesh.mean_colour == pytest.approx(RED + BLUE)


@pytest.mark.parametrize(
    ("texture_info", "transform", "sampler", "expected"),
    [
        ({"texCoord": 1}, {}, {}, BLUE),
        ({}, {"texCoord": 1, "scale": [3, 1]}, {}, WHITE),
        ({}, {"rotation": np.pi / 2, "offset": [0, 1]}, {}, BLUE),
        ({}, {"offset": [1, 0]}, {"wrapS": 33071}, GREEN),
        ({}, {"offset": [0, 1]}, {"wrapT": 33648}, BLUE),
    ],
    ids=["second-set", "scale", "rotation", "clamp", "mirror"],
)
def test_texture_lookup(gltf, texture_info, transform, sampler, expected):
    gltf.attributes["TEXCOORD_0"] = gltf.add_accessor([[0.25, 0.25]] * 8)
    gltf.attributes["TEXCOORD_1"] = gltf.add_accessor([[0.25, 0.75]] * 8)
    gltf.add_texture(texture_info | {"extensions": {"KHR_texture_transform": transform}}, sampler)
    assert gltf.read().mean_colour == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "EXT_meshopt_compression"),
        ({"extensionsRequired": ["ACME_subdivision"]}, "ACME_subdivision"),
        ({"extensionsUsed": ["CESIUM_RTC"]}, "CESIUM_RTC"),
        ({"asset": {"version": "1.0"}, "accessors": {"positions": {}}}, "version 1.0"),
        ({"nodes": [{"mesh": 0, "children": [1]}, {"children": [0]}]}, "cycle"),
        ({"nodes": [{"children": [1]}, {"mesh": 0, "children": [1]}]}, "cycle"),
        ({"nodes": [{"mesh": -1}]}, r"meshes\[-1\]"),
        ({"scenes": [{}]}, "none of its 1 meshes"),
        ({"meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": 1}]}]}, "only line"),
    ],
)
def test_unsupported_or_invalid_file_is_refused_by_name(gltf, fields, message):
    gltf.root |= fields
    with pytest.raises(BadFileError, match=f"a.gltf: .*{message}") as raised:
        gltf.read()
    assert not isinstance(raised.value, NoSurfaceError)


def test_instances_count_towards_the_face_limit(gltf):
    gltf.root["accessors"].append({"count": 2_500_001, "type": "VEC3", "componentType": 5126})
    gltf.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 2}}}
    with pytest.raises(BadFileError, match=r"30,000,012 faces.*limit"):
        gltf.read()


@pytest.mark.parametrize("depth", [600, 100_000])
def test_deeply_nested_json_is_refused_with_the_limit(tmp_path, depth):
    content = b'{"asset": {}, "extras": ' + b"[" * depth + b"]" * depth + b"}"
    (tmp_path / "a.gltf").write_bytes(content)
    assert companions(tmp_path / "a.gltf", tmp_path) == []
    with pytest.raises(BadFileError, match=r"a\.gltf: .*limit of 100 levels"):
        parse_mesh("a.gltf", content, {}.get)


def test_draco_normalises_int16_positions(gltf):
    # A box with corners at ±(10922, 21845, 32767). DracoPy cannot encode int16 positions.
    content = base64.b64decode(
        "RFJBQ08CAgEBAAAACAwACwAAA29VFQEBEAH/AAABAAMDAAABAQEBABEDARg3ASgD"
        "AGawVFWqqv3/BABQVQUAOFUFAAAAwKnqVJUAAKqqqioAAAABgP///38AAA=="
    )
    extension = {"bufferView": gltf.add_view(content), "attributes": {"POSITION": 0}}
    gltf.primitive["extensions"] = {"KHR_draco_mesh_compression": extension}
    gltf.root["accessors"][0] = {"type": "VEC3", "componentType": 5122, "count": 8}
    gltf.root["accessors"][0]["normalized"] = True
    high = np.array([10922, 21845, 32767]) / 32767
    assert_is_box(gltf.read(), -high, high)


def test_primitive_without_positions_is_skipped(gltf):
    gltf.mesh["primitives"].append({"attributes": {}})
    mesh = gltf.read()
    assert_is_box(mesh, (0, 0, 0), (1, 2, 3))
    assert "without POSITION" in mesh.warnings[0]


@pytest.mark.parametrize(
    ("wrap_mode", "u_range", "red_fraction"),
    [
        (33071, (0, 2), 1 / 4),
        (33071, (-3, 1), 7 / 8),
        (33648, (0, 1.5), 1 / 3),
        (10497, (0, 1.5), 2 / 3),
    ],
    ids=["clamp-above", "clamp-below", "mirror", "repeat"],
)
def test_wrap_mode_applies_inside_a_face(gltf, wrap_mode, u_range, red_fraction):
    gltf.attributes["POSITION"] = gltf.add_accessor([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)])
    gltf.attributes["TEXCOORD_0"] = gltf.add_accessor([(u, 0.25) for u in u_range * 2])
    gltf.mesh["primitives"] = [{"attributes": gltf.attributes, "mode": 5, "material": 0}]
    gltf.add_texture({}, {"wrapS": wrap_mode})
    expected = red_fraction * RED + (1 - red_fraction) * GREEN
    assert gltf.read().mean_colour == pytest.approx(expected, abs=0.01)


def test_vertex_colours_multiply_the_texture_per_face(gltf):
    left, right = (
        [(-0.4, -0.3, 0), (0, 0, 0), (-0.4, 0.3, 0)],
        [(0, 0, 0), (0.4, -0.1, 0), (0.4, 0.1, 0)],
    )
    gltf.attributes["POSITION"] = gltf.add_accessor(left + right)
    gltf.attributes["COLOR_0"] = gltf.add_accessor([RED] * 3 + [BLUE] * 3)
    gltf.attributes["TEXCOORD_0"] = gltf.add_accessor([[0.75, 0.75]] * 6)  # the white quadrant
    del gltf.primitive["indices"]
    gltf.add_texture({})
    mesh = gltf.read()
    assert mesh.mean_colour == pytest.approx(0.75 * RED + 0.25 * BLUE, abs=0.001)
    image = render(mesh, Camera(64), Light(), np.zeros((64, 64, 3), np.uint8)).image
    assert image[32, [22, 42]].argmax(axis=1).tolist() == [0, 2]
