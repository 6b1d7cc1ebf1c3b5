"""The figures of the evaluation report."""

import numpy as np
from matplotlib.figure import Figure

from hsirgb.hsi.bands import resampling
from hsirgb.hsi.model import HsiModel
from hsirgb.hsi.spectra import Spectra
from hsirgb.rgb.pictures import colour_of
from hsirgb.site.scores import Confusion

POINTS_PER_CLASS = 400


def confusion_matrix(confusion: Confusion) -> Figure:
    shares = confusion.counts / confusion.counts.sum(axis=1, keepdims=True)
    figure = Figure((2 + 0.72 * len(confusion.answers), 1.4 + 0.4 * len(confusion.classes)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(confusion.answers)), confusion.answers, rotation=35, ha="right")
    axes.set_yticks(range(len(confusion.classes)), confusion.classes)
    axes.set(xlabel="answered", ylabel="true")
    for row, column in np.argwhere(confusion.counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, confusion.counts[row, column], ha="center", va="center", color=colour, fontsize=8)
    return figure


def spectra_and_scores(spectra: Spectra, model: HsiModel) -> Figure:
    """Each class's mean spectrum, and its spectra on the first PLS components."""
    figure, folded = Figure((11, 3.8), layout="constrained"), model.folded
    means, *planes = figure.subplots(1, 3, width_ratios=(1.5, 1, 1))
    bands_nm = np.array(model.card.wavelengths_nm)
    values = spectra.values @ resampling(spectra.wavelengths_nm, bands_nm, "the spectra").T
    peaks = values @ folded.filter.T
    peaks -= peaks @ folded.baseline.T @ folded.baseline
    scores = peaks / np.maximum(np.linalg.norm(peaks, axis=1, keepdims=True), 1e-12) @ folded.rotations
    for index, name in enumerate(model.card.classes):
        rows = np.flatnonzero(spectra.labels == name)
        colour = np.array(colour_of(index)[::-1]) / 255
        if len(rows):
            means.plot(bands_nm, values[rows].mean(axis=0), color=colour, label=name)
            shown = scores[rows[:: -(-len(rows) // POINTS_PER_CLASS)]]
            for first, axes in zip(range(0, scores.shape[1] - 1, 2), planes, strict=False):
                axes.scatter(shown[:, first], shown[:, first + 1], s=5, color=colour, alpha=0.6, linewidths=0)
                axes.set(xlabel=f"component {first + 1}", ylabel=f"component {first + 2}")
    means.set(xlabel="nm", ylabel="reflectance")
    means.legend(ncols=3, fontsize=8)
    return figure
