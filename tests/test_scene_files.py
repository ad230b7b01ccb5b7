"""Reading RGB-D scenes. Each layout is written here from its own conventions."""

import hashlib
import json
import os
import pickle
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from helpers import furnished_scene, real_data
from reconbench.data.scenes import robot
from reconbench.data.scenes.folders import content_digest, read_scene, scenes_in
from reconbench.data.scenes.pickles import read_pickled
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.data.scenes.store import Scene
from reconbench.errors import BadFileError, UserError

SCENE, RECIPE = furnished_scene(), SceneRecipe()


def save_pictures(view, colour, depth, per_metre):
    for path, array in (
        (colour, view.colour),
        (depth, (view.depth * per_metre).round().astype("u2")),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(path)


def write_xnerf(folder):
    calibration = {}
    for number, view in reversed(list(enumerate(SCENE.views, 1))):
        (fx, fy), (cx, cy), name = view.camera.focal, view.camera.centre, f"view{number}"
        scale = np.int64(4000) if number == 7 else 1000
        save_pictures(view, folder / name / "color.png", folder / name / "depth.png", scale)
        calibration[name] = {
            "extrinsic": [np.asfortranarray(np.linalg.inv(view.camera.pose))],
            "intrinsic": np.array([[fx, 9, cx, 0], [-9, fy, cy, 0], [0, 0, 1, 0]], np.float32),
            "depth_scale": scale,
        }
    np.save(folder / "calib.npy", calibration)
    return folder / "calib.npy"


def write_tum(folder, newline="\n", encoding="utf-8"):
    lines = {name: ["# timestamp data"] for name in ("rgb", "depth", "groundtruth")}
    for number, view in enumerate(SCENE.views):
        time, pose = 1305031232 + number, view.camera.pose
        save_pictures(view, folder / f"rgb/{time}.png", folder / f"depth/{time}.png", 5000)
        lines["rgb"].append(f"{time} rgb/{time}.png")
        lines["depth"] += [f"{time + 0.01} depth/{time}.png", ""]
        numbers = " ".join(map(str, [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]))
        lines["groundtruth"] += [f"{time - 0.005} {numbers}", f"{time + 0.01} 9 9 9 0 0 0 1"]
    lines["rgb"].append("1305039999 rgb/has-no-pose.png")
    for name, each in lines.items():
        (folder / f"{name}.txt").write_text("\n".join(each), encoding, newline=newline)
    camera = SCENE.views[0].camera
    values = *camera.size, *camera.focal, *camera.centre
    own = dict(zip(("width", "height", "fx", "fy", "cx", "cy"), values, strict=True))
    (folder / "intrinsics.json").write_text(json.dumps(own), encoding)
    return folder / "rgb.txt"


def write_nerfstudio(folder, **changes):
    frames = []
    for number, view in enumerate(SCENE.views, 8):
        colour, depth = f"my images/frame_{number}.png", f"./depths/frame_{number}.png"
        save_pictures(view, folder / colour, folder / depth, 1000)
        right, down, forward, eye = view.camera.pose.T
        pose = np.stack([right, -down, -forward, eye], axis=1).tolist()
        frames.insert(
            0,
            {
                "file_path": colour,
                "depth_file_path": depth.replace("/", "\\"),
                "transform_matrix": pose,
                "fl_y": view.camera.focal[1],
            },
        )
    camera = SCENE.views[0].camera
    top = {
        "fl_x": camera.focal[0],
        "w": 64,
        "h": 36,
        "cx": 32,
        "cy": 18,
        "frames": frames,
    }
    (folder / "transforms.json").write_text(json.dumps(top | changes))
    return folder / "transforms.json"


windows_tum = partial(write_tum, newline="\r\n", encoding="utf-8-sig")


def test_a_furnished_scene_stands_on_its_floor_with_z_up():
    for view in SCENE.views:
        heights = view.cloud()[0][:, 2]
        assert (view.depth > 0).all() and heights.min() > -1e-4 and 0.03 < heights.max() < 0.23
        assert np.mean(np.abs(heights) < 1e-4) > 0.5


@pytest.mark.parametrize("write", [write_xnerf, write_tum, windows_tum, write_nerfstudio])
def test_every_layout_gives_the_same_points_and_survives_hdf5(write, tmp_path):
    (mark,) = scenes_in(write(tmp_path / "café scene").parent).values()
    read_scene(mark, RECIPE).save(tmp_path / "scene.h5")
    scene = Scene.open(tmp_path / "scene.h5")
    assert [list(scene.held_out(split)) for split in ("test", "validation")] == [[6], [4]]
    assert [len(scene.given(split)) for split in ("test", "validation")] == [6, 5]
    for ours, theirs in zip(scene.views, SCENE.views, strict=True):
        np.testing.assert_allclose(ours.cloud()[0], theirs.cloud()[0], atol=6e-4)
        assert np.array_equal(ours.colour, theirs.colour)


def test_a_scene_file_of_another_version_or_cut_short_is_refused(tmp_path):
    SCENE.save(path := tmp_path / "scene.h5")
    with h5py.File(path, "a") as file:
        file.attrs["reconbench_scene"] = 2
    with pytest.raises(BadFileError, match="scene format 2"):
        Scene.open(path)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(BadFileError, match="damaged"):
        Scene.open(path)


def test_scaled_down_pictures_keep_their_points_on_the_floor(tmp_path):
    scene = read_scene(write_nerfstudio(tmp_path), SceneRecipe(longest_side=32, views=4))
    assert [view.colour.shape for view in scene.views] == [(18, 32, 3)] * 4
    assert abs(np.median(scene.views[0].cloud()[0][:, 2])) < 0.004


def test_a_distorting_lens_is_undone(tmp_path):
    mark = write_nerfstudio(tmp_path, k1=0.5, p1=0.05)
    # Pictures that hold each pixel's own column and row show where a pixel was taken from.
    where = np.dstack([4 * SCENE.views[0].camera.pixels(), np.zeros((36, 64))]).astype(np.uint8)
    Image.fromarray(where).save(tmp_path / "my images/frame_8.png")
    x, y = (56 - 31.5) / 89.6, (30 - 17.5) / 89.6
    r2 = x * x + y * y
    moved = x * (1 + 0.5 * r2) + 0.1 * x * y, y * (1 + 0.5 * r2) + 0.05 * (r2 + 2 * y * y)
    taken = read_scene(mark, RECIPE).views[0].colour[30, 56, :2] / 4
    assert taken == pytest.approx(np.multiply(moved, 89.6) + np.array([31.5, 17.5]), abs=0.15)


def test_frames_that_the_file_holds_out_are_never_given(tmp_path):
    scene = read_scene(
        write_nerfstudio(tmp_path, test_filenames=["./my images/frame_8.png"]), RECIPE
    )
    (truth,) = scene.held_out("test").values()
    assert np.array_equal(truth.colour, SCENE.views[0].colour) and len(scene.given("test")) == 6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"camera_model": "OPENCV_FISHEYE"}, "frame 1 camera_model"),
        ({"fl_x": None}, "frame 1 fl_x"),
        ({"h": 64}, r"frame_8\.png: has other proportions"),
        ({"frames": [{"file_path": "a.png"}]}, "no frame has a depth_file_path"),
        ({"train_filenames": ["my images/frame_8.png"]}, "needs 4 usable views, and this has 1"),
        ({"test_filenames": ["../secret.png"]}, "outside the scene's folder"),
        ({"test_filenames": ["other.png"]}, "no held-out frame"),
    ],
)
def test_a_faulty_description_is_explained(tmp_path, changes, message):
    with pytest.raises(BadFileError, match=message):
        read_scene(write_nerfstudio(tmp_path, **changes), RECIPE)


def test_faulty_pictures_and_poses_are_explained(tmp_path):
    mark, depth = write_nerfstudio(tmp_path), tmp_path / "depths/frame_8.png"
    text = mark.read_text()
    for content, message in [
        (np.full((36, 64), 200, np.uint8), "one channel of 16 bits"),
        (np.full((36, 64), 2, np.uint16), "median depth is 0.002 m.*set depth_unit"),
    ]:
        Image.fromarray(content).save(depth)
        with pytest.raises(BadFileError, match=message):
            read_scene(mark, RECIPE)
    depth.write_bytes(depth.read_bytes()[:50])
    with pytest.raises(BadFileError, match="not a readable picture"):
        read_scene(mark, RECIPE)
    depth.unlink()
    with pytest.raises(BadFileError, match=r"missing, though transforms\.json lists it"):
        content_digest(mark, RECIPE)
    stored = json.loads(text)
    stored["frames"][2]["transform_matrix"] = np.transpose(
        stored["frames"][2]["transform_matrix"]
    ).tolist()
    mark.write_text(json.dumps(stored))
    with pytest.raises(BadFileError, match="frame 3 transform_matrix: is not a rotation"):
        read_scene(mark, RECIPE)


def test_a_folder_of_scenes_is_in_natural_order_and_notices_a_changed_picture(tmp_path):
    for name in ("take 10", "take 9"):
        write_xnerf(tmp_path / name)
    marks = scenes_in(tmp_path)
    assert list(marks) == ["take_9", "take_10"]
    assert len({content_digest(mark, RECIPE) for mark in marks.values()}) == 1
    shutil.copy(tmp_path / "take 9/view1/color.png", tmp_path / "take 9/view2")
    assert len({content_digest(mark, RECIPE) for mark in marks.values()}) == 2
    with pytest.raises(BadFileError, match="not an RGB-D scene"):
        scenes_in(tmp_path / "take 9/view1")


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.save(tmp_path / "calib.npy", {"view1": Trap()})
    with pytest.raises(BadFileError, match="mkdir, which is not run"):
        read_pickled(tmp_path / "calib.npy")
    assert not (tmp_path / "sprung").exists()


def test_a_small_pickle_cannot_ask_for_much_memory(tmp_path):
    nested = [0]
    for _ in range(60):
        nested = [nested, nested]
    np.save(path := tmp_path / "calib.npy", {})
    header = path.read_bytes()[:128]
    for body in (
        pickle.dumps(nested),
        b"\x80\x03Nr\xff\xff\xff\x7f.",
        b"\x80\x04\x8e" + b"\x7f" * 8,
    ):
        path.write_bytes(header + body)
        with pytest.raises(BadFileError):
            read_pickled(path)


@pytest.mark.parametrize("write", [write_xnerf, write_tum, write_nerfstudio])
def test_a_damaged_description_is_read_or_refused_and_never_crashes(write, tmp_path):
    mark = write(tmp_path)
    path = mark.with_name("groundtruth.txt") if write is write_tum else mark
    whole, outcomes = path.read_bytes(), set()

    @settings(max_examples=60)
    @given(st.integers(0, len(whole)), st.binary(max_size=3), st.integers(0, 30))
    def read(at, inserted, removed):
        path.write_bytes(whole[:at] + inserted + whole[at + removed :])
        try:
            content_digest(mark, RECIPE)
            outcomes.add("read")
        except BadFileError:
            outcomes.add("refused")

    read()
    assert outcomes == {"read", "refused"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of one scene, behind the address and the checksums of the authors' data."""
    folder = tmp_path / "served"
    write_xnerf(folder / "scene1")
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    lines = [f"{p.relative_to(folder)},{hashlib.sha256(p.read_bytes()).hexdigest()}" for p in files]
    (tmp_path / "sums.csv").write_text("\n".join(["file,sha256", *lines]))

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            output.write(source.read(10 if (folder / "cut").exists() else -1))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(robot, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(robot, "CHECKSUMS", tmp_path / "sums.csv")
        yield folder
        server.shutdown()


def test_the_download_is_verified_and_then_works_offline(served):
    robot.fetch(lambda *_: None)
    shutil.rmtree(served)
    robot.fetch(lambda *_: None)
    assert robot.contents() == {
        "scene1": content_digest(robot.folder() / "scene1/calib.npy", RECIPE)
    }


@pytest.mark.parametrize("fault", ["404", "cut short", "wrong checksum"])
def test_a_failed_download_leaves_nothing_and_names_the_alternatives(served, fault):
    first = served / "scene1/calib.npy"
    {
        "404": first.unlink,
        "cut short": (served / "cut").touch,
        "wrong checksum": partial(first.write_text, "?"),
    }[fault]()
    with pytest.raises(UserError, match=f"{fault}.*scenes=PATH.*scenes=furnished"):
        robot.fetch(lambda *_: None)
    assert not any(path.is_file() for path in robot.folder().rglob("*"))


def test_the_checksums_are_those_of_the_authors_files():
    marks = scenes_in(real_data("xnerf"))
    assert {name: content_digest(mark, RECIPE) for name, mark in marks.items()} == robot.contents()


def test_the_frames_of_a_real_kinect_sequence_line_up():
    scene = read_scene(real_data("rgbd-sample") / "rgb.txt", RECIPE)
    clouds = [view.cloud()[0] for view in scene.views]
    others = KDTree(np.concatenate(clouds[1:])[::5])
    assert len(clouds) == 5 and np.median(others.query(clouds[0][::50])[0]) < 0.02
