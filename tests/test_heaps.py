"""Objects that lie on one another, and the heights that tell them apart."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hsirgb.commissioning.reviewed import decide_all
from hsirgb.fusion.pieces import Piece, cut_up
from hsirgb.fusion.relief import Relief
from hsirgb.fusion.stacks import stacked_within
from hsirgb.hsi.model import FIRST_MATERIAL
from hsirgb.pipeline.cell import Cell
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import Patch, Window, rgb_to_belt
from hsirgb.rgb.compositor import shift, stretch
from hsirgb.rgb.detections import MASK_PX, Detections
from hsirgb.rgb.detector import Detector
from hsirgb.sources.capture import Capture
from hsirgb.sources.recording import record
from hsirgb.sources.simulator import spectra, world
from hsirgb.sources.simulator.belt import SimulatedBelt

CAMERA = Calibration.model_construct(
    rgb_size=(400, 200), rgb_to_cell=((2, 0, -400), (0, 2, -200), (0, 0, 1)), rgb_foot_mm=(30, -20), rgb_height_mm=1200
)
PRINT = cv2.GaussianBlur(np.random.default_rng(0).integers(256, size=(60, 100, 3), dtype=np.uint8), (0, 0), 1.2)


def box(i, j, width, height):
    return Patch(Window(i, j, width, height), np.ones((height, width), bool))


def relief_of(*layers, positions_mm=range(-260, 260, 40)):
    """Each layer is a picture in the belt's cells, its first cell and its height."""
    relief = Relief(CAMERA, 30.0, 160.0)
    for position_mm in positions_mm:
        frame = np.zeros((200, 400, 3), np.uint8)
        for picture, corner, z_mm in layers:
            matrix = np.linalg.inv(rgb_to_belt(CAMERA, position_mm, z_mm)) @ stretch(2, 2) @ shift(*corner)
            cv2.warpPerspective(picture, matrix, (400, 200), frame, borderMode=cv2.BORDER_TRANSPARENT)
        relief.add(position_mm, frame)
    return relief


@given(st.floats(0, 150), st.floats(0, 150), st.booleans())
def test_texture_gives_the_height_whatever_the_guess(z_mm, guess_mm, backwards):
    relief = relief_of((PRINT, (-50, -30), z_mm), positions_mm=range(-260, 260, 40)[:: -1 if backwards else 1])
    assert relief.height_mm(box(-35, -20, 70, 40), guess_mm) == pytest.approx(z_mm, abs=2)


@given(st.floats(10, 60), st.floats(0, 40))
def test_a_step_is_measured_at_the_seam(z_mm, step_mm):
    relief = relief_of((PRINT, (-50, -30), z_mm), (PRINT[::-1][:24, :40].copy(), (-20, -12), z_mm + step_mm))
    assert relief.step_mm(box(-20, -12, 40, 24), box(-50, -30, 100, 60), z_mm) == pytest.approx(step_mm, abs=3)


def test_what_cannot_be_matched_has_no_height():
    patch = box(-35, -20, 70, 40)
    assert relief_of((np.full_like(PRINT, 200), (-50, -30), 40)).height_mm(patch, None) is None
    assert relief_of((PRINT, (-50, -30), 40), positions_mm=[0, 70]).height_mm(patch, None) is None
    assert relief_of((PRINT, (-50, -30), 40)).step_mm(patch, patch, None) is None


def test_a_label_between_two_cans_is_flush_with_the_jug_that_they_lie_on():
    jug, label, cans = box(-70, -35, 140, 70), box(-7, -20, 14, 40), [box(i, -25, 24, 50) for i in (-31, 7)]
    printed = cv2.resize(PRINT, (140, 70))
    relief = relief_of((printed, (-70, -35), 30), *((PRINT[:50, :24].copy(), (i, -25), 60) for i in (-31, 7)))
    labels = FIRST_MATERIAL + label.mask_in(jug.window) + 2 * sum(can.mask_in(jug.window) for can in cans)
    seams = SimpleNamespace(relief=relief, pixels=lambda *_: labels.astype(np.uint8)[..., None])
    found = stacked_within(Piece(jug, strip=True, z_mm=30), seams, [])
    assert [max(piece.outline.iou(can) for can in cans) > 0.9 for piece in found] == [True, True]


BOXES = st.builds(box, st.integers(0, 40), st.integers(0, 40), st.integers(8, 60), st.integers(8, 60))


@given(st.lists(st.tuples(BOXES, st.floats(0.3, 1)), min_size=1, max_size=6), st.lists(BOXES, max_size=1))
def test_pieces_lie_within_their_outlines_and_never_overlap(seen, taken):
    tracked = {n: Piece(outline, None, steadiness=steadiness) for n, (outline, steadiness) in enumerate(seen)}
    pieces = cut_up(tracked, taken)
    assert pieces or taken
    assert all(0 < piece.outline.area == piece.outline.overlap(tracked[n].outline) for n, piece in pieces.items())
    assert not any(a.overlap(b) for a, b in combinations([p.outline for p in pieces.values()] + taken, 2))


def item(material, z_mm, mm_per_px, across_mm=0.0):
    kind, rng = next(kind for kind in world.KINDS if kind.material == material), np.random.default_rng(1)
    picture = kind.draw(rng)
    pose = world._pose(picture.look, -world.LEAD_IN_MM, across_mm, 10, mm_per_px)
    return world.Item(kind, picture, np.array([spectra.reflectance(p, rng, False) for p in kind.polymers]), pose, z_mm)


def decisions_on(items, outlined, site, folder, monkeypatch):
    """With a detector that sees the `outlined` items as if each lay alone, and gives each its score."""
    belt = SimulatedBelt(site.settings.plant.belt, SimpleNamespace(items=lambda *_: items), 4.5)
    record(belt, folder, 200)
    capture, cell = Capture(folder), Cell.load(site)
    times_s = iter(frame.time_s for frame in capture.frames)

    def detect(detector, images, frame_size, min_score=None):
        time_s, rows = next(times_s) if min_score is None else 0, []
        for one, score in outlined:
            for seen in (
                replace(belt, scene=SimpleNamespace(items=lambda *_, one=one: [one])).frame_canvas(time_s)[0].layers
            ):
                size = np.array(seen.cover.shape[::-1])
                scores = score * (np.array(cell.judge.rgb_classes) == one.kind.rgb_class)
                corners = np.r_[seen.left, seen.top, (seen.left, seen.top) + size]
                rows.append((corners, scores, cv2.resize(seen.cover, (MASK_PX, MASK_PX))))
        return [Detections(*map(np.array, zip(*rows, strict=True))) if rows else Detections.empty(6)]

    monkeypatch.setattr(Detector, "detect_batch", detect)
    return sorted(decide_all(cell, capture), key=lambda decision: decision.z_mm)


@pytest.mark.parametrize("can_score", [0.9, None])
def test_a_can_on_a_carton_is_found_even_if_the_detector_misses_it(site, tmp_path, monkeypatch, can_score):
    carton, can = item("PAPER", 25, 1.6), item("ALU", 50, 0.6, across_mm=15)
    outlined = [(carton, 0.99), (can, can_score)] if can_score else [(carton, 0.99)]
    under, on_top = decisions_on([carton, can], outlined, site, tmp_path / "capture", monkeypatch)
    assert [under.verdict.material, on_top.verdict.material] == ["PAPER", "ALU"]
    assert [under.z_mm, on_top.z_mm] == pytest.approx([25, 50], abs=4)
    assert on_top.verdict.sensors == ("both" if can_score else "hsi")
    assert not under.outline.overlap(on_top.outline)


def test_a_label_of_another_material_is_no_object_even_if_the_detector_outlines_it(site, tmp_path, monkeypatch):
    jug, label = item("PE", 50, 1.4), item("PAPER", 50, 0.45)
    (decision,) = decisions_on([jug, label], [(jug, 0.99), (label, 0.5)], site, tmp_path / "capture", monkeypatch)
    assert decision.verdict.material == "PE"
