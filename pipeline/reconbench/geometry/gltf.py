"""The default scene of a glTF 2.0 or GLB file as one mesh, in its rest pose.

trimesh's loader ignores skins, morph weights, GPU instances, triangle fans, normalised positions
and the children of cameras without an error, and takes more than linear time in the node depth.
"""

import re
from dataclasses import replace
from itertools import count

import numpy as np

from reconbench.geometry.gltf_document import DRACO, MESHOPT_EXTENSIONS, Document, Json
from reconbench.geometry.gltf_materials import MaterialReader
from reconbench.geometry.limits import check_count
from reconbench.geometry.mesh import Mesh, joined
from reconbench.geometry.mtl import ReadBeside
from reconbench.geometry.polygons import triangulate_strips, validate_indices

POINTS, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = 0, 4, 5, 6
LINE_MODES = (1, 2, 3)
INSTANCING, VISIBILITY = "EXT_mesh_gpu_instancing", "KHR_node_visibility"
GEOMETRY_EXTENSIONS = {DRACO, INSTANCING, VISIBILITY, "KHR_mesh_quantization"}
# These affect only shading, animation or metadata.
_OTHER_KNOWN_EXTENSIONS = re.compile(
    r"[A-Z]+_(materials|texture|lights|techniques?|xmp|animation)(_.*)?"
)
# These move vertices, even in a file that lists them as optional.
_DISPLACING_EXTENSIONS = re.compile(r"CESIUM_RTC|WEB3D_quantized_attributes|.*displacement.*")


def parse_gltf(content: bytes, read_beside: ReadBeside) -> Mesh:
    """Parse a glTF or GLB file. A cloud has no faces. Raise ValueError with the cause."""
    try:
        return _read_scene(Document(content, read_beside))
    except KeyError as error:
        raise ValueError(f"invalid glTF: the key {error} is missing or unknown") from None
    except (AttributeError, IndexError, OverflowError, TypeError) as error:
        raise ValueError(f"invalid glTF: a value has the wrong type or range ({error})") from None


def _read_scene(document: Document) -> Mesh:
    warnings = _check_extensions(document.root)
    world_matrices = _compute_world_matrices(document)
    placements = [
        (node, matrix, primitive)
        for node, matrix in _find_mesh_nodes(document, world_matrices)
        for primitive in document.get_item("meshes", node["mesh"])["primitives"]
    ]
    if skipped_count := sum(
        "POSITION" not in primitive["attributes"] for *_, primitive in placements
    ):
        warnings.append(f"ignored {skipped_count} primitives without POSITION, as glTF specifies")
        placements = [item for item in placements if "POSITION" in item[2]["attributes"]]
    declared_counts = [
        _count_elements(document, node, primitive) for node, _, primitive in placements
    ]
    check_count(sum(declared_counts), "faces or points, with its instances")

    materials = MaterialReader(document, warnings)
    surfaces, clouds, line_count, face_count = [], [], 0, 0
    for node, world_matrix, primitive in placements:
        if (mode := primitive.get("mode", TRIANGLES)) in LINE_MODES:
            line_count += 1
            continue
        attributes, faces = _read_geometry(document, node, primitive)
        if not len(faces):
            continue
        positions = attributes["POSITION"].astype(float)
        if "skin" in node and "JOINTS_0" in attributes:  # the joints replace the node's transform
            positions, is_mirrored = _apply_skin(document, node["skin"], attributes, world_matrices)
            faces, world_matrix = faces[:, ::-1] if is_mirrored else faces, np.eye(4)
        matrices = world_matrix @ _read_instance_matrices(document, node)
        # Draco data may hold more than its accessors declare.
        check_count(face_count := face_count + len(matrices) * len(faces), "faces or more")
        if mode == POINTS:
            clouds.append(_transform_points(positions[faces[:, 0]], matrices))
        else:
            paint = materials.read_paint(primitive, attributes, faces)
            surfaces.append(_place_instances(Mesh(positions, faces, paint), matrices))

    if line_count and not surfaces and not clouds:
        raise ValueError("it has only line primitives, which are neither a surface nor points")
    if ignored_count := line_count + (len(clouds) if surfaces else 0):
        warnings.append(f"ignored {ignored_count} line or point primitives, which have no area")
    if not surfaces:
        points = np.concatenate([np.zeros((0, 3)), *clouds])
        return Mesh(points, Mesh.empty().faces, warnings=tuple(warnings))
    mesh = joined(surfaces)
    paint = replace(mesh.any_paint, textures=materials.stack_textures())
    return replace(mesh, paint=paint, warnings=tuple(warnings))


def _check_extensions(root: Json) -> list[str]:
    """Raise ValueError for an extension that cannot be read, and return warnings."""
    required, warnings = root.get("extensionsRequired", ()), []
    for name in dict.fromkeys([*required, *root.get("extensionsUsed", ())]):
        is_known = name in GEOMETRY_EXTENSIONS or _OTHER_KNOWN_EXTENSIONS.fullmatch(name)
        if _DISPLACING_EXTENSIONS.fullmatch(name) or (name in required and not is_known):
            raise ValueError(f"the extension {name} is not supported; export it again without that")
        if not is_known and name not in MESHOPT_EXTENSIONS:  # optional, it has a fallback buffer
            warnings.append(f"ignored the optional extension {name}")
    return warnings


def _compute_world_matrices(document: Document) -> dict[int, np.ndarray]:
    """Return every node's transform [4, 4] by index. Raise ValueError unless they form trees."""
    nodes = document.root.get("nodes", ())
    children: set[int] = set()
    for child in (child for node in nodes for child in dict.fromkeys(node.get("children", ()))):
        if child in children:
            raise ValueError(f"nodes[{child}] has several parents, or is in a cycle")
        children.add(child)
    pending = [(index, np.eye(4)) for index in range(len(nodes)) if index not in children]
    matrices = {}
    while pending:
        index, parent_matrix = pending.pop()
        node = document.get_item("nodes", index)
        if "matrix" in node:
            local_matrix = np.array(node["matrix"], float).reshape(4, 4).T
        else:
            keys = node.keys() & {"translation", "rotation", "scale"}
            local_matrix = _compose_matrices({key: np.array([node[key]]) for key in keys}, 1)[0]
        matrices[index] = parent_matrix @ local_matrix
        pending += [(child, matrices[index]) for child in set(node.get("children", ()))]
    if len(matrices) < len(nodes):
        raise ValueError(f"its nodes form a cycle above nodes[{min(children - matrices.keys())}]")
    return matrices


def _compose_matrices(transforms: dict[str, np.ndarray], matrix_count: int) -> np.ndarray:
    """Return matrices [N, 4, 4] from optional translations, quaternions (w last) and scales."""
    matrices = np.tile(np.eye(4), (matrix_count, 1, 1))
    if "rotation" in transforms:
        from scipy.spatial.transform import Rotation  # slow to import

        matrices[:, :3, :3] = Rotation.from_quat(transforms["rotation"].astype(float)).as_matrix()
    if "scale" in transforms:
        matrices[:, :3, :3] *= transforms["scale"][:, None]
    matrices[:, :3, 3] = transforms.get("translation", 0)
    return matrices


def _find_mesh_nodes(
    document: Document, world_matrices: dict[int, np.ndarray]
) -> list[tuple[Json, np.ndarray]]:
    """Return the visible nodes of the default scene that have a mesh, with their transforms."""
    root = document.root
    mesh_count = len(root.get("meshes", ()))
    if not world_matrices:
        return [({"mesh": index}, np.eye(4)) for index in range(mesh_count)]
    if root.get("scenes"):
        pending = list(document.get_item("scenes", root.get("scene", 0)).get("nodes", ()))
    else:
        children = {child for node in root["nodes"] for child in node.get("children", ())}
        pending = list(world_matrices.keys() - children)
    visible = {}
    while pending:
        node = document.get_item("nodes", index := pending.pop())
        is_visible = node.get("extensions", {}).get(VISIBILITY, {}).get("visible", True)
        if is_visible and index not in visible:
            visible[index] = node
            pending += node.get("children", ())
    indices = sorted(index for index, node in visible.items() if "mesh" in node)
    if mesh_count and not indices:
        raise ValueError(f"its default scene shows none of its {mesh_count} meshes")
    return [(visible[index], world_matrices[index]) for index in indices]


def _get_instance_accessors(node: Json) -> dict[str, int]:
    return node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})


def _count_instances(document: Document, node: Json) -> int:
    accessors = _get_instance_accessors(node).values()
    return max((document.get_item("accessors", index)["count"] for index in accessors), default=1)


def _count_elements(document: Document, node: Json, primitive: Json) -> int:
    """Return how many triangles or points the accessors declare, over all instances."""
    vertex_count = document.get_item("accessors", primitive["attributes"]["POSITION"])["count"]
    index_count = vertex_count
    if "indices" in primitive:
        index_count = document.get_item("accessors", primitive["indices"])["count"]
    mode = primitive.get("mode", TRIANGLES)
    element_count = {POINTS: index_count, TRIANGLES: index_count // 3}.get(mode, index_count - 2)
    return max(element_count, 0) * _count_instances(document, node)


def _read_instance_matrices(document: Document, node: Json) -> np.ndarray:
    transforms = {
        name.lower(): document.read_accessor(index)
        for name, index in _get_instance_accessors(node).items()
    }
    return _compose_matrices(transforms, _count_instances(document, node))


def _read_geometry(
    document: Document, node: Json, primitive: Json
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the morphed attributes, and the triangles [F, 3] or the points' indices [N, 1]."""
    attributes, indices = document.read_primitive(primitive)
    vertex_count, component_count = attributes["POSITION"].shape
    if component_count != 3:
        raise ValueError(f"POSITION must have 3 components, got {component_count}")
    weights = node.get("weights") or document.get_item("meshes", node["mesh"]).get("weights", ())
    for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
        for name in target.keys() & attributes.keys() if weight else ():
            attributes[name] = attributes[name] + float(weight) * document.read_accessor(
                target[name]
            )

    indices = (
        np.arange(vertex_count) if indices is None else validate_indices(indices, vertex_count)
    )
    if len(indices) < vertex_count:  # many primitives may share one large vertex buffer
        used, indices = np.unique(indices, return_inverse=True)
        attributes = {name: values[used] for name, values in attributes.items()}
    mode = primitive.get("mode", TRIANGLES)
    if mode == POINTS:
        return attributes, indices[:, None]
    if mode == TRIANGLES or DRACO in primitive.get("extensions", ()):  # Draco decodes to triangles
        if len(indices) % 3:
            raise ValueError(f"a triangle list has {len(indices)} indices, not a multiple of 3")
        return attributes, indices.reshape(-1, 3)
    if mode == TRIANGLE_STRIP:
        return attributes, indices[triangulate_strips(indices, np.array([len(indices)]))]
    if mode == TRIANGLE_FAN:
        apex = indices[:1].repeat(len(indices[2:]))
        return attributes, np.stack([apex, indices[1:-1], indices[2:]], axis=1)
    raise ValueError(f"primitive mode {mode} is not supported")


def _apply_skin(
    document: Document,
    skin_index: int,
    attributes: dict[str, np.ndarray],
    world_matrices: dict[int, np.ndarray],
) -> tuple[np.ndarray, bool]:
    """Return the skinned positions [V, 3], and whether the joints mirror most of them."""
    skin = document.get_item("skins", skin_index)
    matrices = np.stack([world_matrices[joint] for joint in skin["joints"]])  # [J, 4, 4]
    if "inverseBindMatrices" in skin:
        inverse_binds = document.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
        matrices = matrices @ inverse_binds[: len(matrices)].transpose(0, 2, 1)
    set_count = next(index for index in count() if f"JOINTS_{index}" not in attributes)
    joints, weights = (
        np.hstack([attributes[f"{name}_{index}"] for index in range(set_count)], dtype=float)
        for name in ("JOINTS", "WEIGHTS")
    )  # [V, 4 * set_count]
    joints = np.where(weights > 0, joints, 0).astype(int)
    weights[weights.sum(axis=1) == 0, 0] = 1  # an unweighted vertex follows the first joint
    weights /= weights.sum(axis=1, keepdims=True)
    homogeneous = np.c_[attributes["POSITION"], np.ones(len(joints))]
    positions = np.zeros((len(joints), 3))
    for joint, weight in zip(joints.T, weights.T, strict=True):
        positions += weight[:, None] * np.einsum("vij,vj->vi", matrices[joint, :3], homogeneous)
    return positions, bool((np.sign(np.linalg.det(matrices))[joints] * weights).sum() < 0)


def _transform_points(points: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Apply each of `matrices` [I, 4, 4] to `points` [N, 3], giving [I * N, 3]."""
    linear, translations = matrices[:, :3, :3], matrices[:, None, :3, 3]
    return (points @ linear.transpose(0, 2, 1) + translations).reshape(-1, 3)


def _place_instances(mesh: Mesh, matrices: np.ndarray) -> Mesh:
    """Return one copy of `mesh` for each of `matrices` [I, 4, 4], as one mesh."""
    instance_count, face_count = len(matrices), len(mesh.faces)
    offsets = len(mesh.vertices) * np.arange(instance_count)
    faces = (mesh.faces + offsets[:, None, None]).reshape(-1, 3)
    paint = mesh.any_paint.of_faces(np.tile(np.arange(face_count), instance_count))
    is_mirrored = (np.linalg.det(matrices) < 0).repeat(face_count)  # which reverses the winding
    faces[is_mirrored], paint.uv[is_mirrored] = (
        faces[is_mirrored, ::-1],
        paint.uv[is_mirrored, ::-1],
    )
    return Mesh(_transform_points(mesh.vertices, matrices), faces, paint)
