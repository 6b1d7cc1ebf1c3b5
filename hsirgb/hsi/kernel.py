"""The compiled scorer: raw lines to labels, reading each count once.

Every inner loop runs along a line's columns, which are contiguous, so that it compiles to vector instructions.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from hsirgb.hsi.model import (
    BACKGROUND,
    BELT_DISTANCE,
    BRIGHTNESS,
    BRIGHTNESS_OF_WHITE,
    CONTRAST_FLOOR,
    FIRST_MATERIAL,
    LABEL,
    MIN_REFLECTANCE,
    MISFIT,
    MISFIT_AT_LIMIT,
    MISSING,
    NO_SIGNAL,
    PLANES,
    Q_LIMIT,
    SATURATED,
    STEPS_PER_OCTAVE,
    Folded,
)

RUN = 32  # columns that skip the work together if all are bare, and whose spectra are pooled to judge the fit
TINY = np.float32(1e-30)
ZERO = np.float32(0)

# Sums may be reordered, but NaN must stay NaN so that it can be caught.
compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy")


class Correction(NamedTuple):
    """References, mending and resampling as one sparse map from counts to the model's bands."""

    taps: np.ndarray  # (n, 2) model band and camera band
    gains: np.ndarray  # (n, columns) each tap's weight times the reference's gain; 0 for a dead element
    mends: np.ndarray  # (m, 3) model band, donor camera band and column
    mend_gains: np.ndarray  # (m,)
    offsets: np.ndarray  # (bands, columns) what the dark level adds up to, negated
    alive: np.ndarray  # (camera bands, columns) a hot element must not pass for a glint
    saturation: np.float32


@compiled
def _correct(line: np.ndarray, correction: Correction, spectra: np.ndarray) -> None:
    """Fill `spectra` with reflectance in the model's bands."""
    taps, gains, offsets = correction.taps, correction.gains, correction.offsets
    tap, columns = 0, line.shape[1]
    while tap < len(taps):
        band, source = taps[tap, 0], taps[tap, 1]
        total = spectra[band]
        if tap == 0 or taps[tap - 1, 0] != band:
            for column in range(columns):
                total[column] = offsets[band, column]
        # Four taps at a time keep the sum in a register.
        if tap + 3 < len(taps) and taps[tap + 3, 0] == band:
            sources = source, taps[tap + 1, 1], taps[tap + 2, 1], taps[tap + 3, 1]
            for column in range(columns):
                value = total[column]
                for k in range(4):
                    value += np.float32(line[sources[k], column]) * gains[tap + k, column]
                total[column] = value
            tap += 4
        else:
            for column in range(columns):
                total[column] += np.float32(line[source, column]) * gains[tap, column]
            tap += 1
    for mend in range(len(correction.mends)):
        band, donor, column = correction.mends[mend, 0], correction.mends[mend, 1], correction.mends[mend, 2]
        spectra[band, column] += np.float32(line[donor, column]) * correction.mend_gains[mend]


@compiled
def _find_peaks(line: np.ndarray, alive: np.ndarray, peak: np.ndarray) -> None:
    """Each column's highest live count. Reading in order, it also brings the line into cache at full speed."""
    peak[:] = 0
    for band in range(len(line)):
        for column in range(len(peak)):
            count, highest = line[band, column], peak[column]
            peak[column] = count if (count > highest) & alive[band, column] else highest


@compiled
def _measure(spectra: np.ndarray, belt: np.ndarray, mean: np.ndarray, distance: np.ndarray) -> None:
    """Each column's mean reflectance, and its mean squared distance from the bare belt."""
    mean[:] = 0
    distance[:] = 0
    share = np.float32(1 / len(spectra))
    for band in range(len(spectra)):
        values, usual = spectra[band], belt[band]
        for column in range(len(mean)):
            mean[column] += values[column] * share
            distance[column] += (values[column] - usual) * (values[column] - usual) * share


@compiled
def _multiply(matrix: np.ndarray, source: np.ndarray, product: np.ndarray, width: int) -> None:
    """product = matrix @ source over `width` columns, four rows at a time, skipping a banded matrix's zeros."""
    for row in range(len(matrix)):
        total, weights = product[row], matrix[row]
        total[:width] = 0
        for k in range(0, matrix.shape[1] - 3, 4):
            w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            if w0 != 0 or w1 != 0 or w2 != 0 or w3 != 0:
                s0, s1, s2, s3 = source[k], source[k + 1], source[k + 2], source[k + 3]
                for column in range(width):
                    total[column] += w0 * s0[column] + w1 * s1[column] + w2 * s2[column] + w3 * s3[column]
        for k in range(matrix.shape[1] // 4 * 4, matrix.shape[1]):
            w0, s0 = weights[k], source[k]
            if w0 != 0:
                for column in range(width):
                    total[column] += w0 * s0[column]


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
    flat = out.ravel()
    for column in range(len(mean)):
        label = MISSING if (mean[column] >= min_reflectance) & (distance[column] < np.inf) else NO_SIGNAL
        label = BACKGROUND if distance[column] <= belt_distance else label
        flat[column * PLANES + LABEL] = SATURATED if peak[column] >= saturation else label
        flat[column * PLANES + MISFIT] = 0
        # A float's bits are a piecewise linear logarithm of it, which is close enough here and costs nothing.
        steps = (bits[column] - (127 << 23)) * STEPS_PER_OCTAVE >> 23
        flat[column * PLANES + BRIGHTNESS] = min(max(BRIGHTNESS_OF_WHITE + steps, 0), 255)


@compiled
def score_lines(lines: np.ndarray, correction: Correction, model: Folded, scored: np.ndarray) -> None:
    """Fill `scored` (lines, columns, planes) from `lines` (lines, camera bands, columns)."""
    bands, columns = correction.offsets.shape
    polynomials = len(model.baseline)
    classes = len(model.weights)
    room = columns + RUN
    rows = np.concatenate((model.baseline, model.weights))
    spectra = np.empty((bands, columns), np.float32)
    packed = np.zeros((bands, room), np.float32)
    filtered = np.zeros((bands, room), np.float32)
    projections = np.empty((len(rows), room), np.float32)
    peak = np.empty(columns, lines.dtype)
    mean = np.empty(columns, np.float32)
    distance = np.empty(columns, np.float32)
    norm = np.empty(room, np.float32)
    best = np.empty(room, np.float32)
    winner = np.empty(room, np.int32)
    member = np.empty(RUN, np.float32)
    pooled = np.empty(bands, np.float32)
    starts = np.empty(room // RUN, np.int64)

    for number in range(len(lines)):
        out = scored[number]
        _find_peaks(lines[number], correction.alive, peak)
        _correct(lines[number], correction, spectra)
        _measure(spectra, model.belt, mean, distance)
        _settle(peak, mean, distance, correction.saturation, model.limits, out)
        runs = column = 0
        while column < columns:
            if out[column, LABEL] == MISSING:
                starts[runs] = column
                runs, column = runs + 1, column + RUN
            else:
                column += 1
        if runs == 0:
            continue

        # Taking off the mean first spares float32 from subtracting two nearly equal sums of squares below.
        for run in range(runs):
            level = mean[starts[run] : starts[run] + RUN]
            for band in range(bands):
                source, target = spectra[band, starts[run] :], packed[band, run * RUN :]
                for i in range(len(level)):
                    target[i] = source[i] - level[i]
        width = runs * RUN
        _multiply(model.filter, packed, filtered, width)
        _multiply(rows, filtered, projections, width)
        norm[:width] = 0
        for band in range(bands):
            values = filtered[band]
            for i in range(width):
                norm[i] += values[i] * values[i]
        for row in range(polynomials):
            values = projections[row]
            for i in range(width):
                norm[i] -= values[i] * values[i]
        for i in range(width):
            norm[i], best[i], winner[i] = np.sqrt(max(norm[i], TINY)), -np.inf, 0
        for candidate in range(classes):
            values = projections[polynomials + candidate]
            intercept = model.intercepts[candidate]
            for i in range(width):
                score = values[i] + intercept * norm[i]
                winner[i] = candidate if score > best[i] else winner[i]
                best[i] = score if score > best[i] else best[i]

        # One pixel's noise would drown its residual, so the pixels of a run that share a class share a fit.
        for run in range(runs):
            first = run * RUN
            pixels = out[starts[run] : starts[run] + RUN]
            winners = winner[run * RUN :]
            for leader in range(len(pixels)):
                if pixels[leader, LABEL] != MISSING:
                    continue
                member[:] = 0
                brightness, label = 0.0, np.uint8(model.labels[winners[leader]])
                for i in range(leader, len(pixels)):
                    if winners[i] == winners[leader] and pixels[i, LABEL] == MISSING:
                        member[i], pixels[i, LABEL] = 1, label
                        brightness += mean[starts[run] + i]
                if label < FIRST_MATERIAL:
                    continue
                for band in range(bands):
                    values, total = filtered[band, first:], ZERO
                    for i in range(len(pixels)):
                        total += values[i] if member[i] > 0 else ZERO
                    pooled[band] = total
                misfit = _misfit(pooled, brightness, model, winners[leader])
                for i in range(leader, len(pixels)):
                    if member[i] > 0:
                        pixels[i, MISFIT] = misfit
