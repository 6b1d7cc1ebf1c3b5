import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hsirgb.belt.encoders import Odometer, count_at, count_difference
from hsirgb.belt.lines import BatchStamps, LinePositions
from hsirgb.hsi.model import MISSING, PLANES
from hsirgb.hsi.queue import LineQueue
from hsirgb.site.plant import Encoder

BELT, HSI = Encoder(counts_per_mm=10, modulus=5000), Encoder(counts_per_mm=2.5, modulus=4096)
TIMES = np.arange(0, 20, 0.01)


def stamps(first_s, travel, zero=0, rate=2.5):
    times = np.array([first_s, first_s + 199 / 300])
    return BatchStamps(0, 200, *times, *(np.round(zero + travel(times) * rate).astype(int) % HSI.modulus))


def odometer(travel, times=TIMES):
    log = Odometer(BELT)
    log.add(times, np.round(travel(times) * 10).astype(int) % BELT.modulus)
    return log


@given(st.integers(0, 999), st.integers(-499, 499))
def test_a_difference_survives_the_wrap(start, step):
    assert count_difference((start + step) % 1000, start, 1000) == step


@given(st.integers(0, 4999), st.lists(st.integers(-2400, 2400), min_size=1, max_size=60), st.integers(1, 9))
def test_position_follows_any_motion_in_any_chunks(start, steps, chunk):
    counts, log = start + np.cumsum([0, *steps]), Odometer(BELT)
    times = np.arange(len(counts)) / 100
    for first in range(0, len(counts), chunk):
        log.add(times[first : first + chunk], counts[first : first + chunk] % BELT.modulus)
    assert log.position_at(times) == pytest.approx(counts / 10)
    assert log.position_of(counts[-1] % BELT.modulus, times[-1] + 0.001) == pytest.approx(counts[-1] / 10)
    assert count_at(log.state().position_mm, BELT) == counts[-1] % BELT.modulus


def test_lines_are_placed_right_while_the_belt_brakes():
    def travel(times):
        return 400 * times.clip(0, 1) - 200 * times.clip(0, 1) ** 2

    batch = stamps(0.5, travel)
    assert LinePositions(odometer(travel), HSI).place(batch) == pytest.approx(travel(batch.times_s), abs=0.1)


@given(st.integers(0, 4095), st.floats(2.45, 2.55))
def test_the_hsi_encoder_stands_in_for_a_silent_belt_encoder(zero, rate):
    def travel(times):
        return 900 * times

    placer = LinePositions(odometer(travel), HSI)
    for first_s in np.arange(0, 21, 2 / 3):
        batch = stamps(first_s, travel, zero, rate)
        placed = placer.place(batch)
    assert placed == pytest.approx(travel(batch.times_s), abs=3)
    assert placer.disagreements == 0


def test_a_slipping_hsi_encoder_is_noticed():
    placer = LinePositions(odometer(lambda times: 400 * times), HSI)
    for first_s in (0, 2 / 3, 4 / 3):
        placer.place(stamps(first_s, lambda times: 300 * times))
    assert placer.disagreements == 2


def marked(positions_mm):
    """Lines that carry their own position, so that a misplaced one shows."""
    return np.broadcast_to(
        (1 + np.round(positions_mm) % 200).astype(np.uint8)[:, None, None], (len(positions_mm), 2, PLANES)
    )


@given(st.lists(st.sampled_from([-0.5, 0.0, 0.2, 1.0, 2.5]), min_size=1, max_size=7))
def test_the_queue_holds_the_last_stretch_of_belt_whatever_the_motion(paces):
    queue, positions = LineQueue(1000, 2, 1.0), 5000 + np.cumsum(np.repeat([2.5, 2.5, 2.5, *paces], 200))
    for batch in positions.reshape(-1, 200):
        queue.add(marked(batch), batch)
    strip = queue.strip(max(positions.min(), positions[-1] - 200), positions[-1])
    rows = strip.first_row + np.arange(len(strip.pixels))
    assert (strip.pixels != MISSING).all()
    assert np.abs(count_difference(strip.pixels[:, 0, 0] - 1.0, rows, 200)).max(initial=0) <= 2


def test_lost_and_old_lines_are_missing_rather_than_stale():
    queue = LineQueue(1000, 2, 1.0)
    for first in (0, 200, 600, 800, 1000, 1200):
        queue.add(marked(first + np.arange(200.0)), first + np.arange(200.0))
    assert (queue.strip(0, 590).pixels == MISSING).all()
    assert (queue.strip(600, 1399).pixels != MISSING).all()
