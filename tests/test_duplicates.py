"""Copies and near-duplicates never straddle a split, and distinct shapes are kept."""

import json

import numpy as np
import pytest

from dataset_helpers import make_shape, plan_data, prepare_dataset, write_flat_dataset, write_shapes
from helpers import as_trimesh, box, joined, of_trimesh, sphere
from reconbench.data.duplicates import MAX_RMS_DISTANCE, MAX_SIGNATURE_DISTANCE, DuplicateIndex
from reconbench.data.fingerprints import (
    MAX_STEPS,
    STEP_SIZE,
    compute_fingerprint,
    compute_signature,
)
from reconbench.data.store import Store
from reconbench.errors import UserError
from reconbench.geometry.cameras import UPRIGHT, turn
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import write_mesh

SHAPE = make_shape(7)
FINE_SHAPE = of_trimesh(as_trimesh(SHAPE).subdivide().subdivide())
NOISE = np.random.default_rng(0).normal(0, 0.002, FINE_SHAPE.vertices.shape)


def are_duplicates(*meshes):
    fingerprints = [compute_fingerprint(mesh.normalised()) for mesh in meshes]
    index = DuplicateIndex(fingerprints, np.ptp([mesh.bounds for mesh in meshes], axis=1))
    return index.find_duplicates(0, np.array([False, True])) == [1]


@pytest.mark.parametrize(
    "copy",
    [
        pytest.param(SHAPE.with_vertices(SHAPE.vertices * 1000 + 5e4), id="millimetres"),
        pytest.param(SHAPE.with_vertices((SHAPE.vertices / 7.3).round(3)), id="rounded"),
        pytest.param(Mesh(SHAPE.vertices[::-1], 15 - SHAPE.faces[::-1, ::-1]), id="reordered"),
        pytest.param(FINE_SHAPE, id="subdivided"),
        pytest.param(FINE_SHAPE.with_vertices(FINE_SHAPE.vertices + NOISE), id="noisy"),
        pytest.param(SHAPE.with_vertices(SHAPE.vertices * (1, 1.02, 1)), id="stretched"),
        pytest.param(SHAPE.rotated(UPRIGHT["z"]), id="z up"),
        pytest.param(SHAPE.with_vertices(SHAPE.vertices * (-1, 1, 1)), id="mirrored"),
    ],
)
def test_reexported_copy_is_a_duplicate(copy):
    assert are_duplicates(SHAPE, copy)


def test_decimated_copy_is_a_duplicate():
    assert are_duplicates(sphere(1, 4), sphere(1, 2))


@pytest.mark.parametrize("size", [(1, 0.53, 0.3), (1, 0.3, 0.5), (0.5, 1, 0.3)])
def test_box_of_other_proportions_is_distinct(size):
    assert not are_duplicates(box((0, 0, 0), (1, 0.5, 0.3)), box((0, 0, 0), size))


@pytest.mark.parametrize(
    "sizes", [[(1, 1, 11), (1, 1, 12)], [(1, 1, 0.1), (1, 1, 0.11)]], ids=["rods", "slabs"]
)
def test_thin_boxes_of_other_thicknesses_are_distinct(sizes):
    assert not are_duplicates(*(box((0, 0, 0), size) for size in sizes))


def test_small_thin_shape_rounded_to_three_decimals_is_a_duplicate():
    mesh = FINE_SHAPE.with_vertices(FINE_SHAPE.vertices * (0.0834, 0.0134, 0.0234))
    in_millimetres = mesh.with_vertices(mesh.vertices * 1000)
    assert are_duplicates(in_millimetres, mesh.with_vertices(mesh.vertices.round(3)))


def test_rotated_copies_are_skipped_and_a_box_with_permuted_sides_is_kept(tmp_path):
    dataset_path, upright = write_flat_dataset(tmp_path / "meshes", 2), box((0, 0, 0), (1, 3, 2))
    rotated = make_shape(1).rotated(turn(37, 11))
    write_mesh(dataset_path / "rotated.stl", rotated.with_vertices(rotated.vertices.round(3)))
    write_mesh(dataset_path / "upright.obj", upright)
    write_mesh(dataset_path / "z_up.obj", upright.rotated(UPRIGHT["z"]))
    write_mesh(dataset_path / "flat.obj", box((0, 0, 0), (3, 1, 2)))
    lists = {"train": ["rotated", "z_up", "flat"], "val": ["s0"], "test": ["s1", "upright"]}
    (split_file := tmp_path / "split.json").write_text(json.dumps(lists))
    _, skipped = prepare_dataset(tmp_path, plan_data(dataset_path, split_file=split_file))
    assert skipped.index.tolist() == ["rotated", "z_up"]


def test_rectangles_with_equal_diagonals_have_different_signatures():
    corners, faces = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]), [(0, 1, 2), (0, 2, 3)]
    square, oblong = (
        compute_signature(Mesh(corners * size, np.array(faces)))
        for size in ((5.0, 5, 0), (7.0, 1, 0))
    )
    np.testing.assert_allclose(oblong[:3], np.array([0, 1, 7]) / np.sqrt(12 * 50), atol=1e-6)
    assert np.abs(square - oblong).max() > MAX_SIGNATURE_DISTANCE


def test_index_agrees_with_comparing_every_pair():
    sizes = np.random.default_rng(0).uniform((1, 0.5, 0.2), (1, 0.56, 0.28), (60, 3))
    fingerprints = [compute_fingerprint(box((0, 0, 0), size).normalised()) for size in sizes]
    index = DuplicateIndex(fingerprints, sizes)
    tolerances = np.minimum(0.015 * sizes[:, 2] + 0.0005, MAX_RMS_DISTANCE)
    distances = np.reshape(fingerprints, (len(sizes), -1)) * STEP_SIZE
    node_counts = (np.array(fingerprints) < MAX_STEPS).sum(axis=(1, 2, 3))
    pair_count = 0
    for number, own in enumerate(distances):
        squares = ((distances - own) ** 2).sum(axis=1)
        rms = np.sqrt(squares / np.minimum(node_counts, node_counts[number]))
        found = index.find_duplicates(number, np.ones(len(sizes), bool))
        is_duplicate = rms <= np.maximum(tolerances, tolerances[number])
        assert sorted(found) == np.flatnonzero(is_duplicate).tolist()
        pair_count += len(found) - 1
    assert pair_count > 100


def test_each_shape_stays_in_one_split_with_its_copies(tmp_path):
    dataset_path = write_flat_dataset(tmp_path / "meshes")
    for number in range(10):
        mesh = make_shape(number)
        in_millimetres = mesh.with_vertices(mesh.vertices * 1000 + 77)
        write_mesh(dataset_path / f"mm_s{number}.stl", in_millimetres)
        rounded = mesh.with_vertices((mesh.vertices * 0.777).round(3))
        write_mesh(dataset_path / f"rounded_s{number}.ply", rounded)
    shapes, skipped = prepare_dataset(tmp_path, plan_data(dataset_path))

    by_original = shapes.groupby(shapes.index.str[-2:])
    assert by_original[["split", "group"]].nunique().to_numpy().tolist() == [[1, 1]] * 10
    split_sizes = by_original["split"].first().value_counts()
    assert split_sizes["train"] >= 6 and {"validation", "test"} < set(split_sizes.index)
    for shape_id, cause in skipped["cause"].items():
        assert f"{shape_id[-2:]}, which is in" in cause


def test_copy_of_a_seen_shape_leaves_its_novel_class(tmp_path):
    dataset_path = write_shapes(tmp_path / "meshes", [f"cup/{n}.obj" for n in range(6)])
    write_mesh(dataset_path / "pan/own.obj", make_shape(20))
    for number in range(6):
        write_mesh(dataset_path / f"pan/{number}.stl", make_shape(number).rotated(UPRIGHT["z"]))
    shapes, _ = prepare_dataset(tmp_path, plan_data(dataset_path))
    assert shapes.index.tolist() == [*(f"cup-{number}" for number in range(6)), "pan-own"]


def test_listed_test_shape_outlasts_its_copy_without_hidden_parts(tmp_path):
    dataset_path = write_flat_dataset(tmp_path / "meshes", 2)
    cube = box((0, 0, 0), (1, 1, 1))
    write_mesh(dataset_path / "plain.obj", cube)
    write_mesh(dataset_path / "filled.obj", joined(cube, box((0.3,) * 3, (0.7,) * 3)))
    lists = {"train": ["s0", "filled"], "val": ["s1"], "test": ["plain"]}
    (split_file := tmp_path / "split.json").write_text(json.dumps(lists))
    _, skipped = prepare_dataset(tmp_path, plan_data(dataset_path, split_file=split_file))
    assert skipped["cause"].to_dict() == {"filled": "the same shape as plain, which is in test"}


def test_skipped_few_shot_example_gives_way_to_the_next(store: Store):
    draws = [["skipped", "lamp-1", "sofa-2"], ["chair-0", "table-0"]]
    assert [shape.id for shape in store.select_examples(draws, 1)] == ["lamp-1", "chair-0"]
    with pytest.raises(UserError, match=r"few_shot\.shots.*has 2 examples, not 3"):
        store.select_examples(draws, 3)
