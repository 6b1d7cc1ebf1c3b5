"""A belt whose sensors or stages fail: each fault is named, no target is wrong, and the belt recovers."""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from hsirgb.commissioning.reviewed import read_objects
from hsirgb.errors import StageLostError
from hsirgb.fusion.evidence import Evidence
from hsirgb.fusion.judge import Verdict
from hsirgb.hsi.stored_references import REFERENCES, save_references
from hsirgb.picking.history import Query
from hsirgb.pipeline.calls import DirectCalls
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import Conductor, replayer
from hsirgb.pipeline.health import RunReport
from hsirgb.pipeline.office import Office
from hsirgb.pipeline.pool import Pool
from hsirgb.pipeline.replica import Replica
from hsirgb.pipeline.watch import Watch
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture
from hsirgb.sources.events import EncoderSamples, Frame, LinesReady
from hsirgb.sources.live import LiveSource

FAULT_S = (10.0, 14.0)


def replayed(site, capture, *overrides, live=False):
    """The targets, the alarms that were ever raised, and those that stand at the end."""
    calls = DirectCalls()
    cell = Cell.load(Site.open(site.folder, ["cluster.frame_step_mm=100", *overrides]))
    conductor = replayer(cell, capture, calls, (Office, site.settings), 1)
    capture.live = live
    report = conductor.run()
    for tally in (report.lines, report.frames):
        assert tally.read == tally.scored + tally.skipped + tally.dropped
    targets = calls.submit("ledger/main", "page", Query(), 0, 1000).targets
    return targets, set(report.alarms), {alarm.name for alarm in conductor.health.alarms}


def altered(capture, change):
    """`change` gives what comes in place of each event during the fault."""
    broken = Capture(capture.folder)
    events = (change(e) if FAULT_S[0] <= e.time_s < FAULT_S[1] else e for e in capture.events(0))
    broken.events = lambda lines: filter(None, events)
    return broken


def assert_right_and_recovered(site, capture, targets, travel_mm):
    """Every target with a bin lies on an object that belongs there, and the last objects are all found."""
    truth = read_objects(capture.folder / "truth/objects.csv", capture, site.settings.plant.belt)
    start_mm, hit = capture.encoder.counts[0] / 10, []
    for target in (target for target in targets if target.bin):
        place_mm = (target.x_mm - start_mm - travel_mm(target.time_s), target.y_mm)
        apart_mm = np.linalg.norm(truth.points_mm - place_mm, axis=1)
        assert apart_mm.min() < target.length_mm / 2
        assert target.bin == site.settings.recipe.bin_for(truth.materials[apart_mm.argmin()], 1)
        hit.append(apart_mm.argmin())
    assert len(set(hit)) == len(hit)
    assert set(range(len(truth.materials))[-10:]) <= set(hit)


def without(*kinds):
    return lambda event: None if isinstance(event, kinds) else event


def reshaped(kind, **fields):
    return lambda event: replace(event, **fields) if isinstance(event, kind) else event


@pytest.mark.parametrize(
    ("change", "raised"),
    [
        (without(LinesReady), {"hsi_silent"}),
        (without(Frame), {"rgb_silent"}),
        (without(EncoderSamples), {"encoder_silent"}),
        (reshaped(LinesReady, pixels=np.zeros((200, 30, 640), np.uint16)), {"hsi_shape"}),
        (reshaped(Frame, content=lambda: np.zeros((480, 640, 3), np.uint8)), {"rgb_shape"}),
    ],
)
def test_a_sensor_that_fails_is_named_and_gives_no_wrong_target(site, samples, change, raised):
    targets, ever, standing = replayed(site, altered(samples, change), live="shape" in str(raised))
    assert raised <= ever
    assert not standing
    assert_right_and_recovered(site, samples, targets, lambda time_s: 400 * time_s)


def test_an_encoder_that_is_reset_voids_the_targets_on_the_belt(site, samples):
    broken, first = Capture(samples.folder), np.searchsorted(samples.encoder.times_s, 12.345)
    times_s, counts = samples.encoder.times_s, samples.encoder.counts
    broken.encoder = EncoderSamples(times_s, np.r_[counts[:first], counts[first:] - counts[first]])
    broken.frames = [replace(f, count=f.count - counts[first]) if f.time_s > 12.345 else f for f in samples.frames]
    targets, ever, _ = replayed(site, broken)
    assert "encoder_jump" in ever
    assert {t.cause for t in targets if t.bin and 8 < t.time_s < 12.345} == {"encoder"}
    assert all(abs(t.count - 4000 * (t.time_s - times_s[first])) < 5 for t in targets if t.time_s > 12.345)
    assert_right_and_recovered(site, samples, targets, lambda time_s: 400 * time_s)


def test_a_rough_belt_raises_no_alarm(site, capture):
    assert replayed(site, Capture(capture.folder))[1] == set()


def test_a_knocked_camera_and_a_dim_lamp_are_told_apart(site, samples):
    knocked, dim = Capture(samples.folder), Capture(samples.folder)
    moved = np.float32([[1, 0, 15 * 816 / 750], [0, 1, 0]])
    knocked.frames = [
        replace(f, content=lambda f=f: cv2.warpAffine(f.read(), moved, (960, 816))) for f in samples.frames
    ]
    dark = samples.references(4095).dark
    dim.lines = lambda stamps: (dark + 0.7 * (samples.lines(stamps) - dark)).astype(np.uint16)
    assert (replayed(site, knocked)[2], replayed(site, dim)[2]) == ({"registration_drift"}, {"lamp_fading"})


def test_shifted_wavelengths_raise_an_alarm(site, samples):
    assert "spectra_unfit" in replayed(site, Capture(samples.folder), "hsi.shift_nm=12")[2]


def test_old_references_and_many_unknown_objects_raise_alarms(site, samples):
    references, watch = samples.references(4095), Watch(Cell.load(site), LiveSource.of(site))
    save_references(site.folder, references.wavelengths_nm, references.white, references.dark, 4095)
    for sensor in ("encoder", "hsi", "rgb"):
        watch.heard(sensor, 0.0)
    known, unknown = (
        SimpleNamespace(offset_mm=None, evidence=Evidence(900, None, None), verdict=Verdict(m, 0.3, "", "", "rgb"))
        for m in ("PET", "UNKNOWN")
    )
    watch.decided([known] * 95 + [unknown] * 5)
    assert watch.alarms(0.0, RunReport(), []) == []
    watch.decided([unknown] * 20)
    os.utime(site.folder / REFERENCES, (0, time.time() - 25 * 3600))
    assert {alarm.name for alarm in watch.alarms(0.0, RunReport(), [])} == {"white_old", "unknown_rising"}
    for more, stands in ((88, True), (2, False)):  # 12% of the last hundred, and then 10%
        watch.decided([known] * more)
        assert ("unknown_rising" in {alarm.name for alarm in watch.alarms(0.0, RunReport(), [])}) == stands


def test_a_cell_that_cannot_keep_up_drops_and_counts(site, capture, monkeypatch):
    class Stuck(DirectCalls):
        stuck = False

        def wait(self, futures, timeout_s):
            time.sleep(timeout_s)
            return not self.stuck

    monkeypatch.setattr("hsirgb.pipeline.conductor.DRAIN_S", 0)
    short, calls = Capture(capture.folder), Stuck()
    short.events = lambda lines: (event for event in capture.events(lines) if event.time_s < 3)
    conductor = Conductor(Cell.load(site), short, calls, (Office, site.settings), real_time=True)
    conductor.flow.pool.use(["a detector that never answers"])
    conductor.wait_until_up()
    calls.stuck = True
    report = conductor.run()
    assert (conductor.flow.steps <= 6, len(conductor.flow.batches), report.lines.dropped) == (True, 3, 200)
    assert report.frames.dropped >= 24


@pytest.mark.parametrize("fate", ["dies", "hangs"])
def test_a_lost_replicas_frame_goes_to_a_peer(fate):
    class Replicas(DirectCalls):
        def share(self, value):
            return {"holders": []}

        def submit(self, stage, method, belt, image, *rest):
            """As in Ray, a shared image may be fetched from any node that took it before."""
            holders = image["holders"] if isinstance(image, dict) else []
            holders.append(stage)
            if stage == "lost" and fate == "dies":
                return StageLostError()
            return "never" if "lost" in holders else "found"

        def wait(self, futures, timeout_s):
            return futures != ["never"]

    pool = Pool(Replicas(), "main", (1, 1), deadline_s=1.0)
    pool.use(["lost", "peer"])
    ticket = pool.submit("image")
    while not pool.poll(ticket):
        time.sleep(0.01)
    assert (ticket.detections, pool.resent) == ("found", 1)
    assert [pool.submit("image").tried for _ in range(3)] == [{"peer"}] * 3


def test_a_replica_batches_belts_in_turn_and_refuses_stale_frames(site):
    cell, batches, free = Cell.load(site), [], threading.Event()
    replica = Replica(cell.detector, cell.settings, [])
    replica.most_at_once = 4
    replica.detector.detect_batch = lambda images, size: (batches.append(images), free.wait(), images)[-1]
    frames = [("busy", 99)] * 9 + [("calm", 99)] * 2 + [("hasty", 0)]
    with ThreadPoolExecutor(len(frames)) as threads:
        answers = [
            (threads.submit(replica.detect, belt, belt, (1, 1), wait_s), time.sleep(0.02))[0] for belt, wait_s in frames
        ]
        free.set()
    assert [answer.result() for answer in answers] == ["busy"] * 9 + ["calm"] * 2 + [None]
    assert Counter(batches[1]) == {"busy": 2, "calm": 2}
