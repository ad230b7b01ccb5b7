import numpy as np
import pytest
import torch

from helpers import box, box_distance, sphere
from reconbench.geometry.cameras import Camera, random_poses, turn
from reconbench.geometry.mesh import TEXTURE_SIZE, Mesh, Paint
from reconbench.geometry.render import Light, render
from reconbench.layers.projection import back_project, project, sample_image


@pytest.mark.parametrize("camera", [Camera(64), Camera(48, focal=0.8, distance=1.7)])
def test_depths_back_project_onto_an_off_centre_box(camera):
    low, high = (0.1, 0.2, -0.3), (1.6, 1.7, 0.2)
    view = render(box(low, high), camera, Light())
    assert view.mask[0, -1] and not view.mask[-1, 0]  # it reaches the top right corner
    for depth, face in ((view.front, high[2]), (view.back, low[2])):
        points = back_project(torch.from_numpy(depth)[None, None], camera)[0].numpy()
        errors = np.abs(box_distance(points, low, high)).reshape(view.mask.shape)
        assert errors[view.mask == 255].max() < 1e-5
        assert errors[view.mask > 0].max() < 0.6 * camera.distance / (camera.focal * camera.size)
        assert points.reshape(camera.size, -1, 3)[0, -1, 2] == pytest.approx(face, abs=1e-5)


def test_a_sphere_has_its_analytic_mask_depths_and_normals():
    camera = Camera(64)
    view, rays = render(sphere(0.5, 5), camera, Light()), camera.rays()
    middle = -camera.distance * rays[..., 2]
    squared = 0.25 - (camera.distance**2 - middle**2)
    outline = camera.focal * camera.size * np.tan(np.arcsin(0.5 / camera.distance))
    assert view.mask.sum() / 255 == pytest.approx(np.pi * outline**2, 0.005)
    assert (view.mask == 255 * (squared > 0))[np.abs(squared) > 0.02].all()
    hit = squared > 0.01
    # Faces are flat, and 0.04 radians across: their normals are off by up to half of that.
    np.testing.assert_allclose(view.front[hit], middle[hit] - squared[hit] ** 0.5, atol=5e-4)
    np.testing.assert_allclose(view.back[hit], middle[hit] + squared[hit] ** 0.5, atol=5e-4)
    points = rays * view.front[..., None] + (0, 0, camera.distance)
    np.testing.assert_allclose(view.normals[hit], points[hit] / 0.5, atol=0.018)
    assert view.image[24, 24].sum() > view.image[40, 40].sum()  # lit from the top left


def test_projection_undoes_back_projection():
    camera, depth = Camera(32), 2 + torch.rand(2, 1, 32, 32)
    positions, distance = project(back_project(depth, camera), camera)
    torch.testing.assert_close(distance, depth.flatten(1))
    torch.testing.assert_close(sample_image(depth, positions)[..., 0], distance, atol=1e-4, rtol=0)


def test_a_texture_appears_upright_over_the_background():
    corners, faces = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]), np.array([(0, 1, 2), (0, 2, 3)])
    texture = np.zeros((1, TEXTURE_SIZE, TEXTURE_SIZE, 3), np.uint8)
    texture[0, :128, :128, 0] = texture[0, :128, 128:, 1] = texture[0, 128:, :, 2] = 255
    paint = Paint(np.ones((2, 3), "f4"), np.zeros(2, "i4"), corners[faces].astype("f4"), texture)
    square = Mesh(np.c_[corners - 0.5, np.zeros(4)], faces, paint)
    image = render(square, Camera(64), Light(), np.full((64, 64, 3), 7, np.uint8)).image
    assert image[[24, 24, 40], [24, 40, 24]].argmax(axis=1).tolist() == [0, 1, 2]
    assert (image[0] == 7).all()


@pytest.mark.parametrize("twin_offset", [0, 1e-6, -1e-6])
@pytest.mark.parametrize(("azimuth", "expected_channel"), [(20, 0), (200, 2)])
def test_twin_face_wound_towards_the_camera_is_drawn(azimuth, expected_channel, twin_offset):
    corners = np.array([(-0.5, -0.5, 0), (0.5, -0.5, 0), (0, 0.5, 0)])
    vertices = np.r_[corners, np.add(corners, (0, 0, twin_offset))]
    red_and_blue = Paint.plain(np.array([(1, 0, 0), (0, 0, 1)]))
    twins = Mesh(vertices, np.array([(0, 1, 2), (5, 4, 3)]), red_and_blue)
    view = render(twins.rotated(turn(azimuth, 10)), Camera(32), Light())
    assert set(view.image[view.mask == 255].argmax(axis=1)) == {expected_channel}


def test_back_face_hides_what_is_clearly_behind_it():
    corners = np.array([(-0.5, -0.5, 0), (0.5, -0.5, 0), (0, 0.5, 0)])
    vertices = np.r_[corners, np.add(corners, (0, 0, 0.001))]
    red_and_blue = Paint.plain(np.array([(1, 0, 0), (0, 0, 1)]))
    view = render(
        Mesh(vertices, np.array([(0, 1, 2), (5, 4, 3)]), red_and_blue), Camera(32), Light()
    )
    assert view.image[16, 16].argmax() == 2


def test_2dof_keeps_shapes_upright_and_3dof_does_not():
    up = random_poses(500, "2dof", np.random.default_rng(0))[:, :, 1]
    assert np.abs(up[:, 0]).max() < 1e-12
    assert 48 < np.degrees(np.arcsin(np.abs(up[:, 2]).max())) <= 50
    tilted = random_poses(500, "3dof", np.random.default_rng(0))
    assert np.abs(tilted[:, 0, 1]).max() > 0.1
    np.testing.assert_allclose(np.linalg.det(tilted), 1)
    np.testing.assert_allclose(turn(90, 0) @ (0, 0, 1), (1, 0, 0), atol=1e-12)
