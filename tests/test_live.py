"""A cell fed by push, with its encoder on Modbus."""

import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
import yaml
from api_rig import running
from conftest import UNHURRIED
from nodes import eventually, free_port
from plc import plc
from test_cluster import HSIRGB, served
from test_sources import VIKY

from hsirgb.api.access import VIEWER, sensors_holder, token_of
from hsirgb.api.feeder import Feeder, play, push_references
from hsirgb.commissioning.calibrate import odometer_of
from hsirgb.commissioning.demo import demo_site
from hsirgb.commissioning.reviewed import decide_all, match, read_objects
from hsirgb.hsi.envi import write_class_map
from hsirgb.hsi.model import HsiModel
from hsirgb.hsi.scorer import Scorer
from hsirgb.pipeline.cell import Cell
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture
from hsirgb.sources.live import LiveSource


def rewired(site, **sources):
    plant = yaml.safe_load((site.folder / "plant.yaml").read_text())
    plant["belt"] |= UNHURRIED | {"sources": sources}
    (site.folder / "plant.yaml").write_text(yaml.safe_dump(plant))
    return Site.open(site.folder)


def on_the_belt(decisions):
    """Each object's material and place, on the encoder's one turn of 100 m."""
    return [(d.verdict.material, d.grasp.u_mm % 100_000, d.grasp.y_mm) for d in decisions]


def assert_same_objects(found, expected):
    assert len(found) == len(expected) >= 25
    for material, *place_mm in expected:
        assert min(np.hypot(*np.subtract(place_mm, other[1:])) for other in found if other[0] == material) < 15


@pytest.mark.xdist_group("ray")
@pytest.mark.alone
def test_a_pushed_capture_gives_its_replays_objects_and_so_does_what_was_recorded_meanwhile(site, capture, tmp_path):
    port, started_at, recorded = free_port(), [np.inf], tmp_path / "recorded"
    site = rewired(site, encoder={"kind": "modbus", "host": "127.0.0.1", "port": port})
    capture = Capture(capture.folder)
    capture.frames = capture.frames[::3]  # so that a busy test machine keeps up
    odometer = odometer_of(capture, site.settings.plant.belt)

    def count_now():
        time_s = np.clip(time.time() - started_at[0], 0, capture.duration_s)
        return round(odometer.position_at(np.array([time_s]))[0] * 10)

    command = ("serve", site.folder, "--out", tmp_path, "cluster.deadline_s=3")
    token = token_of(site.token(), sensors_holder("main"))
    with plc(port, count_now), served(tmp_path, *command) as (cell, url), Feeder(url, token) as feeder:
        assert httpx.get(f"{url}/readyz", trust_env=False).status_code == 503
        recorder = subprocess.Popen([*HSIRGB, "record", site.folder, "--out", recorded])
        eventually((recorded / "encoder.csv").exists)
        feeder.set_clock()
        push_references(feeder, capture.references(4095))
        started_at[0] = time.time()
        play(feeder, capture, ["hsi", "rgb"], started_at[0])
        assert httpx.get(f"{url}/readyz", trust_env=False).is_success
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 0
        cell.send_signal(signal.SIGINT)

    expected, rows = (
        on_the_belt(decide_all(Cell.load(site), capture)),
        csv.DictReader((tmp_path / "targets.csv").open()),
    )
    live = [
        (row["material"], (float(row["x_mm"]) - int(row["count"]) / 10) % 100_000, float(row["y_mm"])) for row in rows
    ]
    assert_same_objects(live, expected)
    assert_same_objects(on_the_belt(decide_all(Cell.load(site), Capture(recorded))), expected)


def scored_by_a_vendor(site, capture, folder):
    """The capture with labels in place of raw lines, in an order of the vendor's own."""
    model = HsiModel.load(site.need("hsi"))
    scorer, names = Scorer(model, capture.references(4095), ""), ["background", *model.card.classes[::-1]]
    own = np.array([names.index(name) if name in names else 0 for name in model.label_names], np.uint8)
    write_class_map(
        folder / "hsi.hdr",
        np.concatenate([own[scorer.score(capture.lines(b))[..., 0]] for b in capture.batches]),
        names,
    )
    for name in ("rgb", "rgb_frames.csv", "encoder.csv", "hsi_batches.csv", "truth"):
        (folder / name).symlink_to(capture.folder / name)
    return Capture(folder), names


def test_a_cell_runs_on_a_vendors_labels_with_no_model_of_its_own(site, samples, hsirgb, tmp_path):
    labelled, names = scored_by_a_vendor(site, samples, tmp_path / "labels")
    site = rewired(site, hsi={"kind": "push", "classes": names})
    site.path("hsi").unlink()
    assert "train fusion" in hsirgb("replay", site.folder, labelled.folder, "--out", tmp_path, fails=True)
    hsirgb("train", "fusion", site.folder, labelled.folder, "--objects", samples.folder / "truth/objects.csv")
    truth = read_objects(samples.folder / "truth/objects.csv", samples, site.settings.plant.belt)
    matched = match(truth, decide_all(Cell.load(site), labelled))
    assert sum(d.verdict.hsi_material == truth.materials[n] for n, d in matched.items()) >= 0.9 * len(truth.materials)

    labelled.events = lambda lines: (event for event in Capture(labelled.folder).events(0) if event.time_s < 1.5)
    with running(site, LiveSource.of(site)) as cell, Feeder(cell.url, site.token()) as feeder:
        play(feeder, labelled, ["encoder", "hsi"], time.time())
        eventually(lambda: feeder.health().report.lines.scored == 400, 20)


def test_a_live_cell_names_each_loss_and_connects_again(site):
    port, reset_at = free_port(), [time.time() - 50]
    camera = {"kind": "genicam", "producer": str(VIKY), "serial": "0"}  # its frames are not of the calibrated size
    site = rewired(site, encoder={"kind": "modbus", "host": "127.0.0.1", "port": port}, rgb=camera)
    site = Site.open(site.folder, ["watch.silence_s=0.3"])
    with running(site, LiveSource.of(site)) as cell:

        def standing():
            return {alarm.name: alarm.detail for alarm in cell.runner.health().alarms}

        eventually(lambda: f"port {port} does not answer" in standing().get("encoder_silent", ""), 30)
        with plc(port, lambda: 4000 * (time.time() - reset_at[0])):
            eventually(
                lambda: "encoder_silent" not in standing() and "(400, 400)" in standing().get("rgb_shape", ""), 30
            )
            reset_at[0] = time.time()
            eventually(lambda: "encoder_jump" in standing(), 30)

            (reader,) = (child for child in psutil.Process().children() if "serve_camera" in " ".join(child.cmdline()))
            reader.kill()
            eventually(lambda: "its driver crashed" in standing().get("rgb_silent", ""), 30)
            eventually(lambda: "rgb_silent" not in standing(), 30)

            cell.calls.kill("queue/main")
            eventually(
                lambda: cell.runner.health().stages["queue"].restarts == 1 and "stage_down" not in standing(), 30
            )


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    site = demo_site(tmp_path_factory.mktemp("pushed") / "site")
    with running(site, LiveSource.of(site)) as cell:
        yield cell


@pytest.mark.parametrize(
    ("path", "options", "status", "message"),
    [
        ("encoder", {"json": {"times_s": [2, 1], "counts": [1, 2]}}, 422, "rising"),
        ("encoder", {"json": {"times_s": [1], "counts": [1]}}, 422, "the cell's clock"),
        ("frames?time_s=NOW", {"content": b"junk"}, 422, "not a JPEG"),
        ("frames?time_s=NOW", {"content": bytes(33 * 2**20)}, 413, ""),
        ("lines?lines=2&columns=640&first_time_s=NOW&last_time_s=NOW", {"content": bytes(999)}, 422, "whole bands"),
        ("lines?lines=2&columns=640&first_time_s=NOW&last_time_s=1", {"content": bytes(2560)}, 422, "spans"),
        ("labels?lines=2&columns=640&first_time_s=NOW&last_time_s=NOW", {"content": bytes(1280)}, 409, "classes"),
        ("frames?time_s=NOW", {"holder": VIEWER}, 403, "sensors"),
    ],
)
def test_a_bad_push_is_refused_with_its_cause(pushed, path, options, status, message):
    token = token_of(pushed.site.token(), options.pop("holder", sensors_holder("main")))
    url = f"{pushed.url}/v1/belts/main/ingest/{path.replace('NOW', str(time.time()))}"
    answer = httpx.post(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, **options)
    assert (answer.status_code, message in answer.text) == (status, True), answer.text


def test_schemathesis_finds_no_server_error(pushed, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.belt" = "main"\n"path.robot" = "r1"\n"query.wait_s" = 0\n'
    )
    command = [Path(sys.executable).with_name("st"), "run", f"{pushed.url}/openapi.json", "--seed", "1"]
    command += ["-H", f"Authorization: Bearer {pushed.site.token()}", "--checks", "not_a_server_error"]
    # The stream has no end, this cell has no keeper of models, and with no sensors it is rightly not ready.
    command += [
        "--exclude-path-regex",
        "events|models|readyz",
        "--max-examples",
        "30",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-4000:]
