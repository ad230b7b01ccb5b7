import shutil
from collections import defaultdict

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

from helpers import RECIPE, box, box_distance, prepared_store, sphere
from reconbench.data import furniture, synthetic
from reconbench.data.backgrounds import Backgrounds
from reconbench.data.batches import Batches, Needs, input_of
from reconbench.data.checksums import Checksums
from reconbench.data.prepare import prepare_shape
from reconbench.data.recipe import QUERY_KINDS
from reconbench.data.shards import Shard
from reconbench.data.splits import SHARES, assign_splits
from reconbench.errors import BadFileError, UserError
from reconbench.geometry.cameras import Camera
from reconbench.geometry.solid import MARGIN
from reconbench.layers.projection import back_project

OFFSET = MARGIN / RECIPE.truth_resolution


def test_a_prepared_sphere_has_analytic_labels_whatever_its_units():
    ball = sphere(40)
    _, arrays = prepare_shape("ball", ball.with_vertices(ball.vertices + 5e6), RECIPE)
    distance = np.linalg.norm(arrays["queries/points"], axis=-1) - 0.5 - OFFSET
    errors = np.abs(arrays["queries/distance"] - distance)
    # Distances are estimated from 3,000 seeded samples, 0.033 apart. The estimate errs most within
    # that spacing of the surface; these bounds are its errors, rounded up.
    assert errors.mean() < 0.00054 and np.quantile(errors, 0.99) < 0.0039
    # The icosphere's faces and the lattice's interpolation both lie inside the true sphere.
    assert (arrays["queries/occupancy"] == (distance < 0))[np.abs(distance) > 0.0012].all()
    assert distance[QUERY_KINDS.index("near")].std() == pytest.approx(0.01, 0.016)  # 1/√(2 × 2,048)
    volume = 4 / 3 * np.pi * (0.5 + OFFSET) ** 3
    assert np.unpackbits(arrays["voxels/128"]).mean() == pytest.approx(volume, 0.008)
    np.testing.assert_allclose(arrays["truth_error"][[0, 2]], OFFSET, atol=0.0005)


def test_every_part_of_a_batch_agrees_with_its_pose_mirrored_or_not(tmp_path):
    high = np.array([0.5, 0.3, 0.15])
    store = prepared_store(tmp_path, {"box": (box(-high, high), "train")})
    needs = Needs(("mask", "front", "back", "normals"), {"near": 100, "ball": 100}, surface=100)
    batch = Batches(store.shapes, store.recipe, needs, 6, ("a",), augment=True)[0]
    assert set(batch["pose"].det().round().tolist()) == {-1, 1}

    def distance(points):
        return box_distance((points @ batch["pose"]).numpy(), -high, high)

    # Beside the surface, the nearest of its samples, which are 0.028 apart, may be to one side.
    errors = np.abs(distance(batch["points"]) - OFFSET - batch["distance"].numpy())
    assert errors.max() < 0.0153 and errors.mean() < 0.0016
    # Marching cubes bevels the edges, by up to 0.31 cells here, and never adds to a convex shape.
    excess = distance(batch["surface"]) - OFFSET
    assert excess.min() > -0.0065 and excess.max() < 1e-6
    mask = batch["mask"].flatten(1) == 1
    front, back = (back_project(batch[name], Camera(32)) for name in ("front", "back"))
    assert max(np.abs(distance(each)[mask]).max() for each in (front, back)) < 1e-6  # float32
    lifted = front + 0.05 * batch["normals"].flatten(2).mT
    np.testing.assert_allclose(distance(lifted)[mask], 0.05, atol=0.05 * 0.87 / 127)  # int8 normals
    assert (batch["image"].amin(1).flatten(1)[mask] < 1).all()


def test_one_image_gives_the_same_tensor_in_training_and_at_test_time(store):
    shape = store.shapes[0]
    training = Batches([shape], store.recipe, Needs(), 1, ("a",), augment=False)[0]
    assert torch.equal(training["image"], input_of(shape)["image"])
    assert list(input_of(shape)) == ["image"]


def test_training_sees_every_view_equally_often(store):
    batches = Batches(store.shapes, store.recipe, Needs(), 2, ("a",), augment=False)
    poses = torch.cat([batches[step]["pose"] for step in range(10)])
    assert poses.unique(dim=0, return_counts=True)[1].tolist() == [2] * 10


def test_photos_fill_the_background_and_change_nothing_else(tmp_path):
    def make_backgrounds(name):
        return Backgrounds({tmp_path / name: Checksums(tmp_path).of(name)}, RECIPE.image_size)

    Image.new("RGB", (90, 40), (9, 99, 199)).save(tmp_path / "a.png")
    Image.fromarray(np.full((40, 40), 16448, np.uint16)).save(tmp_path / "deep.png")
    plain, photo, deep = (
        prepare_shape("ball", sphere(1, 2), RECIPE, name and make_backgrounds(name))[1]
        for name in (None, "a.png", "deep.png")
    )
    corners = [each["views/image"][0, 0, 0].tolist() for each in (plain, photo, deep)]
    assert corners == [[255] * 3, [9, 99, 199], [64] * 3]
    assert (plain["views/image"][:, 16, 16] == photo["views/image"][:, 16, 16]).all()
    (tmp_path / "b.jpg").write_text("no")
    with pytest.raises(UserError, match=r"b\.jpg"):
        prepare_shape("ball", sphere(1, 2), RECIPE, make_backgrounds("b.jpg"))


# A synthetic class has ten shapes, so 35% of it is off by half a shape.
@pytest.mark.parametrize(("source", "tolerance"), [(furniture, 0.01), (synthetic, 0.0501)])
def test_groups_never_straddle_a_split_and_novel_classes_never_train(source, tolerance):
    entries = source.catalogue()
    splits, of_group = assign_splits(entries), defaultdict(set)
    assert splits == assign_splits(entries[::-1])
    for entry in entries:
        of_group[entry.group].add(splits[entry.id])
    assert all(len(each) == 1 for each in of_group.values())
    for role, shares in SHARES.items():
        found = [splits[entry.id] for entry in entries if entry.role == role]
        assert set(found) == set(shares)
        for split, share in shares.items():
            assert found.count(split) / len(found) == pytest.approx(share, abs=tolerance)


def test_the_furniture_has_enough_test_shapes():
    splits = assign_splits(furniture.catalogue())
    assert len(splits) == 586 and list(splits.values()).count("test") >= 150


def test_a_bad_shard_is_refused_by_name(store, tmp_path):
    path = shutil.copy(store.shapes[0].shard, tmp_path / "copy.h5")
    with h5py.File(path, "r+") as file:
        del file["queries/points"]
        chunk = file["surface/points"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(chunk + 8)
        file.write(b"rot!")
    with pytest.raises(BadFileError, match=r"copy\.h5.*queries/points"):
        Shard(str(path)).read("queries/points", 0)
    with pytest.raises(BadFileError, match=r"copy\.h5.*damaged"):
        Shard(str(path)).read("surface/points", 0)

    (tmp_path / "cut.h5").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(BadFileError, match=r"cut\.h5.*damaged"):
        Shard(str(tmp_path / "cut.h5"))
    with h5py.File(tmp_path / "new.h5", "w") as file:
        file.attrs["reconbench_shard"] = 2
    with pytest.raises(BadFileError, match="format 2"):
        Shard(str(tmp_path / "new.h5"))
