import fcntl
import hashlib
import os
import signal
import sys
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import hypothesis
import pytest

from hsirgb.cli import main
from hsirgb.commissioning.demo import demo_site
from hsirgb.commissioning.simulate import simulated_belt, write_capture
from hsirgb.site.config import load_settings

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# It speeds up, stops, rolls back, crawls and runs again.
ROUGH_SPEEDS = ((0, 400), (4, 500), (6, 0), (7, -200), (8, 60), (10, 450))
# With the robots this far off, the deadline can be so long that a busy test machine drops nothing.
UNHURRIED = {"decision_x_mm": 2500, "robots": [{"name": "r1", "from_x_mm": 2500, "to_x_mm": 3500}]}


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """The other worker waits while a test marked `alone` runs. Any two files will do as locks."""
    with item.config.inipath.open() as queue, Path(__file__).open() as machine:
        fcntl.flock(queue, fcntl.LOCK_EX)  # or the other worker would always be back in first
        fcntl.flock(machine, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory, worker_id):
    """One for the whole run, so that the workers convert each detector once."""
    own = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((own if worker_id == "master" else own.parent) / "cache")


@pytest.fixture(scope="session", autouse=True)
def detect_each_frame_once():
    """Dozens of tests replay the same frames with the same model, and the detector is most of their time."""
    from hsirgb.rgb.detector import Detector  # here, or the workers would wait while their parent imports torch

    detect, found = Detector.detect_batch, {}

    @lru_cache(1)
    def setup_of(detector):
        return detector.model.fingerprint(), detector.model.card.model_dump_json(), detector.runtime, detector.min_score

    def remembered(detector, images, frame_size, min_score=None):
        digests = [hashlib.sha1(image.tobytes()).digest() for image in images]
        key = (*setup_of(detector), *frame_size, min_score, *digests)
        if key not in found:
            found[key] = detect(detector, images, frame_size, min_score)
        return deepcopy(found[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Detector, "detect_batch", remembered)
        yield


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("HSIRGB_SHARED", Path(__file__).parents[2] / "shared")) / "data"
    if not folder.is_dir():
        pytest.skip(f"the real data is not at {folder}; set HSIRGB_SHARED")
    return folder


@pytest.fixture(scope="session")
def settings():
    return load_settings({}, ["plant=demo"])


@pytest.fixture
def site(tmp_path):
    """A commissioned site that a test may change."""
    return demo_site(tmp_path / "site")


@pytest.fixture(scope="session")
def capture(settings, tmp_path_factory):
    belt = replace(simulated_belt(settings, "waste", seconds=18, seed=77), speeds=ROUGH_SPEEDS, duration_s=21.5)
    return write_capture(belt, tmp_path_factory.mktemp("rough") / "capture", 200)


@pytest.fixture(scope="session")
def samples(settings, tmp_path_factory):
    return write_capture(simulated_belt(settings, "samples", 28, seed=5), tmp_path_factory.mktemp("apart") / "c", 200)


@pytest.fixture
def hsirgb(monkeypatch, capsys):
    """Run a command in this process. Returns what it printed, or its error if it `fails`."""

    def run(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["hsirgb", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert bool(stop.value.code) == fails, (stop.value.code, printed)
        return str(stop.value.code) if fails else printed.out

    return run
