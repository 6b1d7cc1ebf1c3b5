import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hsirgb.commissioning.calibrate import calibrate
from hsirgb.commissioning.simulate import simulated_belt, write_capture
from hsirgb.errors import InputError
from hsirgb.fusion.grasp import Grasp, depths_mm
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.fitting import _camera_foot
from hsirgb.registration.markers import best_look
from hsirgb.registration.patches import CELL_MM, Patch, Window
from hsirgb.rgb.compositor import transform
from hsirgb.site.folder import Site
from hsirgb.site.plant import Board
from hsirgb.sources.capture import Capture


@pytest.fixture(scope="module")
def board(settings, tmp_path_factory):
    return write_capture(simulated_belt(settings, "board"), tmp_path_factory.mktemp("board") / "c", 200)


@pytest.mark.parametrize(
    ("changes", "foil", "pitch_mm"),
    [
        ({"hsi_mirrored": True}, True, 1.333),
        ({"rgb_mirrored": True, "rgb_turn_deg": 88.0}, False, 2.5),
        ({"speeds": ((0, 500), (0.8, 0), (1.0, -300), (1.2, 700)), "rgb_turn_deg": 3.0}, True, 1.333),
    ],
)
def test_the_cell_frame_is_found_however_the_cameras_are_mounted(site, tmp_path, changes, foil, pitch_mm):
    belt = simulated_belt(site.settings, "board")
    belt = replace(belt, scene=replace(belt.scene, foil=foil), **changes)
    site = Site.open(site.folder, [f"plant.belt.row_pitch_mm={pitch_mm}"])
    scores = calibrate(site, write_capture(belt, tmp_path / "board", 200))
    assert scores["reprojection_error_px"] < 0.38
    assert scores["normalised_mse"] < 0.02
    found = Calibration.load(site.path("calibration"))
    points_mm = np.array([[0.0, 0.0], [200, 300], [-250, -100]])
    assert transform(found.rgb_to_cell_at(0), transform(belt.lens, points_mm)) == pytest.approx(points_mm, abs=0.6)
    assert np.ravel(found.scan_line(np.array([639.5]))) == pytest.approx(
        [-700, -432 if belt.hsi_mirrored else 432], abs=1.5
    )


@pytest.mark.parametrize("camera", ["rgb", "hsi"])
def test_one_camera_is_calibrated_alone(site, board, hsirgb, camera):
    both = Calibration.load(site.path("calibration"))
    hsirgb("calibrate", site.folder, board.folder, f"fusion={camera}_only")
    alone = Calibration.load(site.path("calibration"))
    if camera == "rgb":
        assert alone.view_mm == pytest.approx(both.view_mm, abs=0.5)
    else:
        assert np.array(alone.scan_line(np.arange(640))) == pytest.approx(
            np.array(both.scan_line(np.arange(640))), abs=1.5
        )
    assert "camera alone" in hsirgb("replay", site.folder, board.folder, "--out", site.folder / "run", fails=True)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("plant.board.dictionary=DICT_6X6_50", "0 of the board's 15 markers"),
        ("plant.belt.encoder.counts_per_mm=11", "for each mm that the encoder counted"),
        ("plant.board.gap_mm=36", "Check the plant|misses the board's corners"),
    ],
)
def test_a_bad_fit_is_refused_and_the_old_one_kept(site, board, override, message):
    before = site.path("calibration").read_text()
    with pytest.raises(InputError, match=message):
        calibrate(Site.open(site.folder, [override]), board)
    assert site.path("calibration").read_text() == before


def test_cameras_that_disagree_are_refused(site, board):
    class Bent(Capture):
        def lines(self, stamps):
            return np.roll(super().lines(stamps), 8 * (stamps.first_line >= 400), axis=2)

    with pytest.raises(InputError, match="misses the board's corners"):
        calibrate(site, Bent(board.folder))


def test_corners_in_a_real_photograph(shared):
    board = Board(dictionary="DICT_6X6_250", columns=5, rows=7, marker_mm=1, gap_mm=1)
    grey = cv2.imread(str(shared / "aruco/img_00.jpg"), cv2.IMREAD_GRAYSCALE)
    (look, plain), (flipped_look, flipped) = best_look(grey, board), best_look(255 - grey[:, ::-1], board)
    assert not (look.mirrored or look.inverted)
    assert flipped_look.mirrored and flipped_look.inverted
    assert len(plain) >= 15
    assert all(plain[n] == pytest.approx(flipped[n] * (-1, 1) + (grey.shape[1] - 1, 0)) for n in plain)


@given(st.floats(-80, 80), st.floats(-80, 80))
def test_a_tilted_cameras_foot_is_found(foot_x, foot_y):
    camera = np.array([foot_x, foot_y, 1200.0])
    axis = -camera / np.linalg.norm(camera)
    right = np.cross(axis, [0, 1, 0]) / np.linalg.norm(np.cross(axis, [0, 1, 0]))
    rotation = np.array([right, np.cross(axis, right), axis])
    to_pixels = np.diag([1700, 1700, 1]) @ np.column_stack([rotation[:, :2], -rotation @ camera])
    assert _camera_foot(np.linalg.inv(to_pixels), 1200) == pytest.approx((foot_x, foot_y), abs=1)


@given(st.floats(0, 639), st.floats(0, 200))
def test_columns_and_the_scan_line_are_inverse(column, z_mm):
    line = {"hsi_columns": 640, "hsi_x_mm": [3, -800], "hsi_y_mm": [4, -430, 9], "hsi_height_mm": 1100}
    calibration = Calibration.model_construct(**line)
    assert calibration.columns_at(calibration.scan_line(np.array(column), z_mm)[1], z_mm) == pytest.approx(
        column, abs=0.01
    )


@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(0, 180), st.integers(0, 25))
def test_the_pick_point_is_well_inside_even_a_ring(i, j, angle_deg, hole):
    mask = cv2.ellipse(np.zeros((161, 161), np.uint8), (80, 80), (75, 40), angle_deg, 0, 360, 1, cv2.FILLED)
    ring = Patch(Window(i, j, 161, 161), cv2.circle(mask, (80, 80), hole, 0, cv2.FILLED) > 0)
    grasp = Grasp.on(ring, ring)
    assert depths_mm(ring.mask)[round(grasp.y_mm / CELL_MM) - j, round(grasp.u_mm / CELL_MM) - i] >= 20
    assert abs((grasp.angle_deg - angle_deg + 90) % 180 - 90) < 2
    assert (grasp.length_mm, grasp.width_mm) == pytest.approx((302, 162), abs=6)


def test_the_command_reports_and_draws(site, board, hsirgb):
    scores = json.loads(hsirgb("calibrate", site.folder, board.folder, "--json"))
    assert scores["corners"] == 60
    assert cv2.imread(scores["overlay"]).shape == (816, 960, 3)
