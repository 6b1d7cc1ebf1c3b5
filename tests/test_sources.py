"""Drivers, recordings and references."""

import errno
import os
import re
import shutil
import threading
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import genicam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nodes import free_port
from plc import plc

from hsirgb.belt.encoders import Odometer
from hsirgb.commissioning.record import Studio
from hsirgb.commissioning.simulate import simulated_belt
from hsirgb.errors import BadDataError, BusyError, InputError
from hsirgb.hsi.envi import open_cube, wavelength_fields, write_cube
from hsirgb.hsi.stored_references import load_references, save_references
from hsirgb.registration.markers import best_look
from hsirgb.site.folder import Site
from hsirgb.site.wiring import GenICam, GenICamLines, Modbus
from hsirgb.sources.capture import Capture
from hsirgb.sources.encoders import from_plc
from hsirgb.sources.events import EncoderSamples, Frame, LinesReady
from hsirgb.sources.genicam import CameraClock, Shot, batches_of, from_camera
from hsirgb.sources.inbox import Inbox
from hsirgb.sources.pixels import as_bgr, unpack
from hsirgb.sources.recording import Recorder

VIKY = Path(genicam.__file__).with_name("viky.cti")  # a real GenTL producer, with made-up cameras and no network


@given(st.lists(st.integers(0, 4095), min_size=8, max_size=8), st.integers(0, 3))
def test_both_twelve_bit_packings_unpack(values, padding):
    packings = {
        "Mono12p": lambda a, b: [a & 255, a >> 8 | (b & 15) << 4, b >> 4],
        "Mono12Packed": lambda a, b: [a >> 4, a & 15 | (b & 15) << 4, b >> 4],
    }
    for name, pack in packings.items():
        rows = [pack(*values[n : n + 2]) + pack(*values[n + 2 : n + 4]) + [7] * padding for n in (0, 4)]
        assert unpack(np.array(rows, np.uint8).ravel(), name, 4, 2, padding).ravel().tolist() == values


@pytest.mark.parametrize(("pattern", "bits"), [("RGGB", 8), ("GRBG", 8), ("GBRG", 12), ("BGGR", 16)])
def test_bayer_frames_keep_their_colours(pattern, bits):
    levels = [{"R": 200, "G": 100, "B": 30}[colour] << (bits - 8) for colour in pattern]
    mosaic = np.tile(np.reshape(levels, (2, 2)), (4, 4)).astype("u1" if bits == 8 else "<u2")
    name = f"Bayer{pattern[:2]}{bits}"
    assert as_bgr(unpack(mosaic.view(np.uint8).ravel(), name, 8, 8), name)[4, 4].tolist() == [30, 100, 200]


@pytest.mark.parametrize(("name", "message"), [("YUV422_8", "not supported"), ("Mono16", "too short")])
def test_a_buffer_that_cannot_be_read_is_named(name, message):
    with pytest.raises(InputError, match=message):
        unpack(np.zeros(16, np.uint8), name, 4, 4)


def test_a_lost_line_or_a_new_shape_ends_a_batch():
    shapes = dict.fromkeys([1, 2, 3, 4, 5, 8, 9], (2, 4)) | dict.fromkeys([10, 11, 12, 13], (3, 4))
    shots = [Shot(number, number / 100, "Mono8", np.zeros(shape, np.uint8)) for number, shape in shapes.items()]
    spans = [(batch.stamps.first_time_s, batch.time_s, len(batch.pixels)) for batch in batches_of(shots, 4)]
    assert spans == [(0.01, 0.04, 4), (0.05, 0.05, 1), (0.08, 0.09, 2), (0.1, 0.13, 4)]


def test_a_cameras_timestamps_take_the_jitter_out_of_its_arrivals():
    clock, stamps = CameraClock(), np.r_[np.arange(50, 60, 0.01), np.arange(0, 10, 0.01)]  # it restarts once
    true_s = 1000 + np.arange(len(stamps)) / 100
    arrivals = true_s + np.random.default_rng(0).exponential(0.01, len(stamps))
    errors = np.array([clock.time_of(*pair) for pair in zip(stamps, arrivals, strict=True)]) - true_s
    assert np.abs(errors[np.r_[200:1000, 1200:2000]]).max() < 0.001


def test_two_cameras_of_one_real_producer_run_side_by_side():
    colour = GenICam(kind="genicam", producer=VIKY, serial=0, features={"Width": 320, "Height": 240})
    mono = GenICamLines(kind="genicam", producer=VIKY, serial="1", features={"PixelFormat": "Mono8"}, wavelengths="a")
    with closing(from_camera(colour, 0)) as frames, closing(from_camera(mono, 3)) as batches:
        picture, batch = next(frames).read(), next(batches)
        assert (picture.shape, batch.pixels.shape, batch.pixels.dtype) == ((240, 320, 3), (3, 400, 400), np.uint16)
        assert picture[..., 2].mean() > picture[..., 0].mean()  # Viky's camera 0 is the red one
        assert next(batches).time_s > batch.time_s


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"serial": "9"}, "it finds 0, 1, 2"),
        ({"features": {"Gane": 1}}, "Gane = 1"),
        ({"producer": "a.cti"}, "no such"),
    ],
)
def test_a_camera_that_cannot_be_had_is_named(change, message):
    with pytest.raises(InputError, match=message):
        next(from_camera(GenICam(**{"kind": "genicam", "producer": VIKY, "serial": "0"} | change), 0))


@pytest.mark.parametrize("layout", ["high_first", "low_first"])
def test_a_plcs_count_is_read_and_its_silence_named(settings, layout):
    wiring = Modbus(kind="modbus", host="127.0.0.1", port=free_port(), layout=layout)
    encoder = settings.plant.belt.encoder
    with plc(wiring.port, lambda: 1_765_432, layout == "low_first"):
        samples = from_plc(wiring, encoder)
        assert next(samples).counts.tolist() == [765_432]
        with pytest.raises(InputError, match="refuses holding register 50"):
            next(from_plc(wiring.model_copy(update={"address": 50}), encoder))
    with pytest.raises(InputError, match="does not answer"):
        list(islice(samples, 5))


@given(
    st.lists(st.floats(-200, 500), min_size=2, max_size=6),
    st.integers(0, 999_999),
    st.integers(400, 999_600),
    st.data(),
)
def test_a_jump_is_found_where_it_is_and_no_change_of_speed_passes_for_one(settings, speeds, start, jump, data):
    times_s = np.arange(20 * len(speeds) + 1) / 100
    counts = start + np.r_[0, np.cumsum(np.repeat(speeds, 20)) / 10].round()
    odometer = Odometer(settings.plant.belt.encoder)
    odometer.add(times_s[:1], counts[:1])
    assert odometer.follows(times_s[1:], counts[1:] % 10**6, 500) == len(times_s) - 1
    place = data.draw(st.integers(1, len(times_s) - 1))
    counts[place:] += jump
    assert odometer.follows(times_s[1:], counts[1:] % 10**6, 500) == place - 1


def test_the_inbox_counts_frames_ignores_repeats_and_is_bounded(settings):
    inbox, now_s = Inbox(settings.plant.belt), time.time()
    for _ in range(2):
        inbox.put(Frame("", now_s - 0.05, 0, b"", counted=False))
    inbox.put(EncoderSamples(now_s - np.array([0.1, 0.0]), np.array([999_900, 300])))
    assert [event.count for event in inbox.take() if isinstance(event, Frame)] == [100]
    with pytest.raises(BadDataError, match="from the cell's clock"):
        inbox.put(Frame("", 12.5, 0, b""))
    with pytest.raises(BusyError):
        for number in range(100):
            inbox.put(Frame("", now_s + number / 1000, 0, b""))


def test_a_recording_that_is_cut_off_opens_up_to_its_last_whole_batch(settings, tmp_path):
    source = simulated_belt(settings, "waste")
    recorder = Recorder(source, tmp_path / "cut")
    for event in islice(source.events(50), 30):
        recorder.add(event)
    whole = Capture(tmp_path / "cut")
    for name, lost in (("hsi.raw", 1000), ("encoder.csv", 3), ("rgb_frames.csv", 2)):
        os.truncate(tmp_path / "cut" / name, (tmp_path / "cut" / name).stat().st_size - lost)
    cut = Capture(tmp_path / "cut")
    assert (cut.batches, cut.frames) == (whole.batches[:-1], whole.frames[:-1])
    assert cut.encoder.counts.tolist() == whole.encoder.counts[:-1].tolist()
    assert np.array_equal(cut.lines(cut.batches[-1]), source.lines(cut.batches[-1]))


def test_a_full_disk_is_named_and_the_recording_opens(settings, tmp_path):
    source = simulated_belt(settings, "waste")
    recorder = Recorder(source, tmp_path / "full")
    (tmp_path / "full/rgb").mkdir()
    (tmp_path / "full/rgb/000009.jpg").symlink_to("/dev/full")
    with pytest.raises(InputError, match=f"full: {os.strerror(errno.ENOSPC)}"):
        for event in source.events(50):
            recorder.add(event)
    assert len(Capture(tmp_path / "full").frames) == 9


@pytest.mark.parametrize(
    ("white", "dark", "message"),
    [
        (4095, 200, "saturated"),
        (600, 200, "weak"),
        (3000, 2900, "light gets in"),
        ([3000] * 16 + [210] * 16, 200, "span"),
    ],
)
def test_poor_references_are_refused_and_the_old_ones_stay(tmp_path, white, dark, message):
    bands_nm, ones = np.linspace(1000, 1700, 8), np.ones((8, 32))
    save_references(tmp_path, bands_nm, 3200 * ones, 200 * ones, 4095)
    with pytest.raises(BadDataError, match=message):
        save_references(tmp_path, bands_nm, white * ones, dark * ones, 4095)
    assert load_references(tmp_path, 4095).white == pytest.approx(3200 * ones)


def test_record_guides_the_references_and_copies_them_into_the_capture(site, tmp_path):
    write_cube(site.folder / "camera.hdr", np.zeros((1, 8, 32), "u2"), wavelength_fields(np.linspace(1000, 1700, 8)))
    wiring = ["plant.belt.sources.encoder={kind:fixed}", "+plant.belt.sources.encoder.speed_mm_s=400"]
    wiring += ["+plant.belt.sources.hsi.wavelengths=camera.hdr", "fusion=hsi_only", "hsi.batch_lines=20"]
    studio, levels, level, stop = Studio(Site.open(site.folder, wiring)), iter([200, 3200]), [0], threading.Event()
    stamps = next(e for e in simulated_belt(site.settings, "waste").events(20) if isinstance(e, LinesReady)).stamps

    def camera(source):
        def scan():
            while not stop.wait(0.1):
                now = replace(stamps, first_time_s=time.time() - 0.05, last_time_s=time.time())
                source.push(LinesReady(now, np.full((20, 8, 32), level[0], "u2"), counted=False))

        threading.Thread(target=scan, daemon=True).start()
        return closing(type("Camera", (), {"close": staticmethod(stop.set)}))

    with studio.reading_sensors(camera):
        assert studio.needs_references()
        studio.take_references(lambda request: level.__setitem__(0, next(levels)))
        level[0] = 1700
        time.sleep(0.3)
        studio.record(tmp_path / "new", 1)
    capture = Capture(tmp_path / "new", rgb=False)
    assert not (studio.needs_references() or capture.cut_off)
    assert capture.references(4095).reflectance(capture.lines(capture.batches[-1])) == pytest.approx(0.5)


def test_record_takes_a_real_producers_frames(site, hsirgb, tmp_path):
    wiring = [
        "plant.belt.sources.encoder={kind:fixed}",
        "+plant.belt.sources.encoder.speed_mm_s=400",
        "fusion=rgb_only",
    ]
    wiring += [f"++plant.belt.sources.rgb={{kind:genicam,producer:'{VIKY}',serial:2}}"]
    hsirgb("record", site.folder, "--out", tmp_path / "new", "--seconds", 1, *wiring)
    first, *_, last = Capture(tmp_path / "new", hsi=False).frames
    assert (last.count - first.count) % 10**6 / 10 == pytest.approx(400 * (last.time_s - first.time_s), abs=1)
    assert last.read().shape == (400, 400, 3)


def test_a_specim_folder_is_classified_as_its_cube_is(site, samples, hsirgb, tmp_path):
    inner = tmp_path / "scan 1" / "Capture"
    for kind in ("", "WHITEREF_", "DARKREF_"):
        cube = open_cube(samples.folder / f"{kind}hsi.hdr")
        name = f"{kind}{'earlier' if kind == 'WHITEREF_' else 'scan 1'}.hdr"
        write_cube(inner / name, cube.read(0 if kind else 2000, 600), wavelength_fields(cube.wavelengths_nm))
    hsirgb("classify", site.folder, inner.parent, "--out", tmp_path / "theirs.hdr")
    hsirgb("classify", site.folder, samples.folder, "--out", tmp_path / "ours.hdr")
    assert np.array_equal(open_cube(tmp_path / "theirs.hdr").read(), open_cube(tmp_path / "ours.hdr").read(2000, 600))
    shutil.copy(inner / "scan 1.hdr", inner / "scan 2.hdr")
    assert "holds 2 cubes" in hsirgb("inspect", inner.parent, fails=True)


def test_the_board_is_drawn_to_scale_with_the_markers_that_calibrate_looks_for(site, hsirgb, tmp_path):
    hsirgb("board", site.folder, "--out", tmp_path / "board.svg")
    drawing = (tmp_path / "board.svg").read_text()
    outline = max(re.findall(r' d="([^"]+)"', drawing), key=len)
    squares_mm = np.array(re.findall(r"[ML] (\S+) (\S+)", outline), float).reshape(-1, 4, 2) * 25.4 / 72
    sheet = np.full((900, 1400), 255, np.uint8)
    for square in squares_mm:
        cv2.fillConvexPoly(sheet, (2 * square).round().astype(np.int32), 0)
    look, markers = best_look(sheet, site.settings.plant.board)
    assert (len(markers), look.mirrored, look.inverted) == (15, False, False)
    assert (markers[14][2] - markers[0][0]) / 2 == pytest.approx([610, 350], abs=1)
