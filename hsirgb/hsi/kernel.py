"""The compiled scorer: raw lines to labels.

It works on runs of neighbouring columns, which are contiguous, so that each step is a few vector instructions.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from hsirgb.hsi.lanes import LANES, if_above, load, prefetch, root, spread, store, total
from hsirgb.hsi.model import (
    BACKGROUND,
    BELT_DISTANCE,
    BRIGHTNESS,
    BRIGHTNESS_OF_WHITE,
    CONTRAST_FLOOR,
    CURVATURE,
    FIRST_MATERIAL,
    LABEL,
    MIN_REFLECTANCE,
    MISFIT,
    MISFIT_AT_LIMIT,
    MISSING,
    NO_CURVATURE,
    NO_SIGNAL,
    POINT,
    Q_LIMIT,
    SATURATED,
    STEPS_PER_CURVATURE,
    STEPS_PER_OCTAVE,
    Folded,
)

RUN = LANES  # columns that skip the work together if all are bare, and whose spectra are pooled to judge the fit
TINY = np.float32(1e-30)
ZERO = np.float32(0)
BANDS_AHEAD = 4
# A first look takes one band in this many. A run that is all well within the belt's limit there is read no further.
GLANCE_STEP, GLANCE_SHARE = 8, 0.6  # the step is a power of two

# Sums may be reordered, but NaN must stay NaN so that it can be caught.
OPTIONS = {"cache": True, "nogil": True, "fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
compiled = njit(**OPTIONS, _nrt=False)  # these allocate nothing, and counting references would cost a third


class Correction(NamedTuple):
    """References, mending and resampling as one sparse map from counts to the model's bands.

    Rows have `room` for a run that starts at the last column.
    """

    first_taps: np.ndarray  # (bands + 1,) where each of the model's bands starts among the taps
    sources: np.ndarray  # (taps,) the camera's band
    gains: np.ndarray  # (taps, room) each tap's weight times the reference's gain; 0 for a dead element
    offsets: np.ndarray  # (bands, room) what the dark level adds up to, negated
    mends: np.ndarray  # (m, 3) model band, donor camera band and column
    mend_gains: np.ndarray  # (m,)
    alive: np.ndarray  # (camera bands, columns) a hot element must not pass for a glint
    saturation: np.float32


@compiled
def _correct(
    line: np.ndarray, correction: Correction, step: int, starts: np.ndarray, spectra: np.ndarray, peak: np.ndarray
) -> None:
    """Reflectance in every `step`th band, and the highest count, of the runs at `starts`. `line` is flat."""
    first_taps, sources, gains = correction.first_taps, correction.sources, correction.gains
    columns, (bands, room) = correction.alive.shape[1], spectra.shape
    for start in starts:
        store(peak, start, spread(ZERO))
    for band in range(step // 2, bands, step):
        ahead = BANDS_AHEAD * step * (first_taps[band + 1] - first_taps[band]) * columns
        for start in starts:
            values, highest = load(correction.offsets, band * room + start), load(peak, start)
            for tap in range(first_taps[band], first_taps[band + 1]):
                place = sources[tap] * columns + start
                prefetch(line, place + ahead)
                counts = load(line, place)
                values += counts * load(gains, tap * room + start)
                highest = if_above(counts, highest, counts, highest)
            store(spectra, band * room + start, values)
            store(peak, start, highest)


@compiled
def _mend(
    line: np.ndarray, correction: Correction, step: int, is_bare: np.ndarray, spectra: np.ndarray, peak: np.ndarray
) -> None:
    """Fill in for dead elements, and leave a peak saturated only where a live one is."""
    sources, columns = correction.alive.shape
    for mend in range(len(correction.mends)):
        band, donor, column = correction.mends[mend, 0], correction.mends[mend, 1], correction.mends[mend, 2]
        if band & (step - 1) == step // 2 and not is_bare[column // RUN]:
            spectra[band, column] += np.float32(line[donor * columns + column]) * correction.mend_gains[mend]
    for column in range(columns):
        if peak[column] >= correction.saturation:
            peak[column] = 0
            for source in range(sources):
                if line[source * columns + column] >= correction.saturation and correction.alive[source, column]:
                    peak[column] = correction.saturation
                    break


@compiled
def _measure(
    spectra: np.ndarray, belt: np.ndarray, step: int, starts: np.ndarray, mean: np.ndarray, distance: np.ndarray
) -> None:
    """Each column's mean reflectance and its mean squared distance from the bare belt, by every `step`th band."""
    bands, room = spectra.shape
    usual, share = ZERO, spread(1 / len(range(step // 2, bands, step)))
    for band in range(bands):
        usual += belt[band] / np.float32(bands)
    for start in starts:
        above = apart = spread(ZERO)
        for band in range(step // 2, bands, step):
            off = load(spectra, band * room + start) - spread(belt[band])
            above += off
            apart += off * off
        store(mean, start, spread(usual) + above * share)
        store(distance, start, apart * share)


@compiled
def _not_bare(distance: np.ndarray, limit: float, is_bare: np.ndarray, starts: np.ndarray) -> int:
    """Note the start of each run in which some column may be off the belt, and count them."""
    found = 0
    for run in range(len(is_bare)):
        near = 0
        for value in distance[run * RUN : (run + 1) * RUN]:
            near += value <= limit
        is_bare[run] = near == min(RUN, len(distance) - run * RUN)
        if not is_bare[run]:
            starts[found] = run * RUN
            found += 1
    return found


@compiled
def _filter(
    spectra: np.ndarray, start: int, mean: np.ndarray, model: Folded, spans: np.ndarray, out: np.ndarray
) -> None:
    """A run's filtered spectra. Taking off the mean spares float32 from subtracting two nearly equal sums later."""
    bands, room = spectra.shape
    level = load(mean, start)
    for band in range(bands):
        values = spread(ZERO)
        for k in range(spans[band, 0], spans[band, 1]):
            values += spread(model.filter[band, k]) * (load(spectra, k * room + start) - level)
        store(out, band * LANES, values)


@compiled
def _classify(
    filtered: np.ndarray, rows: np.ndarray, model: Folded, projections: np.ndarray, winners: np.ndarray
) -> None:
    """`rows` are the baseline's and then the classes', padded to fours so that four sums can run side by side."""
    norm = spread(ZERO)
    for row in range(0, len(rows), 4):
        first = second = third = fourth = norm = spread(ZERO)
        for band in range(len(filtered)):
            values = load(filtered, band * LANES)
            first += spread(rows[row, band]) * values
            second += spread(rows[row + 1, band]) * values
            third += spread(rows[row + 2, band]) * values
            fourth += spread(rows[row + 3, band]) * values
            norm += values * values
        for offset, sums in enumerate((first, second, third, fourth)):
            store(projections, (row + offset) * LANES, sums)
    polynomials = len(model.baseline)
    for row in range(polynomials):
        norm = norm - load(projections, row * LANES) * load(projections, row * LANES)
    norm = root(if_above(norm, spread(TINY), norm, spread(TINY)))
    best, winner = spread(-np.inf), spread(ZERO)
    for candidate in range(len(model.weights)):
        score = load(projections, (polynomials + candidate) * LANES) + spread(model.intercepts[candidate]) * norm
        winner, best = if_above(score, best, spread(candidate), winner), if_above(score, best, score, best)
    store(winners, 0, winner)


@compiled
def _energy_within(basis: np.ndarray, spectrum: np.ndarray) -> float:
    energy = 0.0
    for row in range(len(basis)):
        projection = ZERO
        for band in range(len(spectrum)):
            projection += basis[row, band] * spectrum[band]
        energy += float(projection * projection)
    return energy


@compiled
def _misfit(spectrum: np.ndarray, brightness: float, model: Folded, winner: int) -> np.uint8:
    """The Q residual of a filtered spectrum against its class, relative to the limit. See `plsda.q_residuals`."""
    energy = -_energy_within(model.baseline, spectrum)
    for value in spectrum:
        energy += value * value
    residual = energy - _energy_within(model.subspaces[winner], spectrum)
    q = residual / (energy + model.limits[CONTRAST_FLOOR] * brightness * brightness + TINY)
    steps = STEPS_PER_OCTAVE * np.log2(max(q, TINY) / model.limits[Q_LIMIT])
    return np.uint8(min(max(MISFIT_AT_LIMIT + np.ceil(steps), 1), 255))


@compiled
def _settle(
    peak: np.ndarray,
    mean: np.ndarray,
    distance: np.ndarray,
    saturation: np.float32,
    limits: np.ndarray,
    out: np.ndarray,
) -> None:
    """Label what needs no classifier, and leave the rest MISSING."""
    belt_distance = limits[BELT_DISTANCE]
    min_reflectance = limits[MIN_REFLECTANCE]
    bits = mean.view(np.int32)
    for column in range(len(out)):
        label = MISSING if (mean[column] >= min_reflectance) & (distance[column] < np.inf) else NO_SIGNAL
        label = BACKGROUND if distance[column] <= belt_distance else label
        out[column, LABEL] = SATURATED if peak[column] >= saturation else label
        out[column, MISFIT] = out[column, POINT] = out[column, CURVATURE] = 0
        # A float's bits are a piecewise linear logarithm of it, which is close enough here and costs nothing.
        steps = (bits[column] - (127 << 23)) * STEPS_PER_OCTAVE >> 23
        out[column, BRIGHTNESS] = min(max(BRIGHTNESS_OF_WHITE + steps, 0), 255)


@compiled
def _label(
    pixels: np.ndarray, winners: np.ndarray, filtered: np.ndarray, mean: np.ndarray, model: Folded, scratch: np.ndarray
) -> None:
    """One pixel's noise would drown its residual, so the pixels of a run that share a class share a fit."""
    classes, misfits, pooled = scratch[:RUN], scratch[RUN : 2 * RUN], scratch[2 * RUN :]
    zero, one, present = spread(ZERO), spread(1), 0
    store(classes, 0, spread(-1))
    for i in range(len(pixels)):
        if pixels[i, LABEL] == MISSING:
            classes[i] = winners[i]
            present |= 1 << int(winners[i])
    store(misfits, 0, zero)
    for winner in range(len(model.labels)):
        if present >> winner & 1 and model.labels[winner] >= FIRST_MATERIAL:
            apart = load(classes, 0) - spread(winner)
            members = if_above(one, apart * apart, one, zero)
            for band in range(len(pooled)):
                pooled[band] = total(if_above(members, zero, load(filtered, band * LANES), zero))
            misfit = _misfit(pooled, total(if_above(members, zero, load(mean, 0), zero)), model, winner)
            store(misfits, 0, if_above(members, zero, spread(misfit), load(misfits, 0)))
    for i in range(len(pixels)):
        if classes[i] >= 0:
            pixels[i, LABEL], pixels[i, MISFIT] = model.labels[int(classes[i])], misfits[i]


@compiled
def _sign(
    pixels: np.ndarray, classes: np.ndarray, spectra: np.ndarray, start: int, mean: np.ndarray, bands: np.ndarray
) -> None:
    """Give each pixel one point of the signature that it shares with the run's others of its class."""
    room, zero, one, half = spectra.shape[1], spread(ZERO), spread(1), spread(0.5)
    # Noise picks the first point, so the line's place in its batch makes no difference.
    point, winner, members, scale = mean.view(np.uint32)[start] % len(bands), np.float32(-1), zero, ZERO
    for i in range(len(pixels)):
        if classes[i] < 0:
            continue
        if classes[i] != winner:
            winner = classes[i]
            apart = load(classes, 0) - spread(winner)
            members = if_above(one, apart * apart, one, zero)
            scale = np.float32(STEPS_PER_CURVATURE) / (total(if_above(members, zero, load(mean, start), zero)) + TINY)
        point = point + 1 if point + 1 < len(bands) else 0
        sides = load(spectra, bands[point, 0] * room + start) + load(spectra, bands[point, 2] * room + start)
        curvature = total(if_above(members, zero, load(spectra, bands[point, 1] * room + start) - half * sides, zero))
        pixels[i, POINT] = point + 1
        pixels[i, CURVATURE] = min(max(np.int32(np.float32(NO_CURVATURE + 0.5) + scale * curvature), 0), 255)


@njit(**OPTIONS)
def score_lines(
    lines: np.ndarray, correction: Correction, model: Folded, signature_bands: np.ndarray, scored: np.ndarray
) -> None:
    """Fill `scored` (lines, columns, planes) from `lines` (lines, camera bands, columns)."""
    (bands, room), columns = correction.offsets.shape, lines.shape[2]
    used = len(model.baseline) + len(model.weights)
    rows = np.concatenate((model.baseline, model.weights, np.zeros((-used % 4, bands), np.float32)))
    spans = np.zeros((bands, 2), np.int64)
    for band in range(bands):
        within = np.flatnonzero(model.filter[band])
        if len(within):
            spans[band, 0], spans[band, 1] = within[0], within[-1] + 1
    spectra = np.zeros((bands, room), np.float32)
    filtered = np.empty((bands, RUN), np.float32)
    projections = np.empty((len(rows), RUN), np.float32)
    peak = np.zeros(room, np.float32)
    mean = np.zeros(room, np.float32)
    distance = np.zeros(room, np.float32)
    winners = np.empty(RUN, np.float32)
    scratch = np.empty(2 * RUN + bands, np.float32)
    every_run = np.arange(0, columns, RUN)
    some_runs, is_bare = every_run.copy(), np.zeros(len(every_run), np.bool_)
    flat, size = lines.ravel(), lines[:1].size
    padded = np.zeros(size + RUN, lines.dtype)

    for number in range(len(lines)):
        out, line, starts = scored[number], flat[number * size :], every_run
        if len(line) < len(padded):  # the last run would read past the end
            padded[:size] = line[:size]
            line = padded
        if model.limits[BELT_DISTANCE] >= 0 and bands >= 4 * GLANCE_STEP:
            _correct(line, correction, GLANCE_STEP, starts, spectra, peak)
            is_bare[:] = False
            _mend(line, correction, GLANCE_STEP, is_bare, spectra, peak)
            _measure(spectra, model.belt, GLANCE_STEP, starts, mean, distance)
            found = _not_bare(distance[:columns], GLANCE_SHARE * model.limits[BELT_DISTANCE], is_bare, some_runs)
            starts = some_runs[:found]
        _correct(line, correction, 1, starts, spectra, peak)
        _mend(line, correction, 1, is_bare, spectra, peak)
        _measure(spectra, model.belt, 1, starts, mean, distance)
        _settle(peak, mean, distance, correction.saturation, model.limits, out)
        column = 0
        while column < columns:
            if out[column, LABEL] != MISSING:
                column += 1
                continue
            _filter(spectra, column, mean, model, spans, filtered)
            _classify(filtered, rows, model, projections, winners)
            _label(out[column : column + RUN], winners, filtered, mean[column:], model, scratch)
            _sign(out[column : column + RUN], scratch, spectra, column, mean, signature_bands)
            column += RUN
