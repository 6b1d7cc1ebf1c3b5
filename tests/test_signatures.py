"""The spectrum of a whole object, from the scorer to the SVM's library of grades."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hsirgb.errors import InputError
from hsirgb.fusion.evidence import Evidence, HsiEvidence, RgbEvidence, Terms
from hsirgb.fusion.judge import Judge
from hsirgb.fusion.seams import _unlikeness
from hsirgb.fusion.svm import FusionModel
from hsirgb.fusion.training import train_svm
from hsirgb.hsi.bands import resampling
from hsirgb.hsi.model import PLANES
from hsirgb.hsi.plsda import train_plsda
from hsirgb.hsi.references import References
from hsirgb.hsi.scorer import Scorer
from hsirgb.hsi.signatures import Library, signatures_of
from hsirgb.hsi.spectra import Spectra
from hsirgb.pipeline.cell import Cell
from hsirgb.sources.simulator.spectra import WAVELENGTHS_NM, reflectance

POLYMERS = ["PET", "PE", "PP", "PS"]
ADDITIVE = 1 - 0.2 * np.exp(-(((WAVELENGTHS_NM - 1060) / 18) ** 2))  # a peak that no sample has


@pytest.fixture(scope="module")
def model(settings):
    rng, names = np.random.default_rng(0), np.array(POLYMERS * 30)
    values = np.array([rng.normal(reflectance(name, rng), 0.001) for name in names])
    return train_plsda(Spectra(WAVELENGTHS_NM, values, names, np.arange(len(names))), settings.hsi, "drawn").model


@pytest.fixture(scope="module")
def terms(model):
    return Terms(["ANY"], model.card.classes, model.signature_nm)


def scored(model, lines):
    return Scorer(model, References.none(WAVELENGTHS_NM, lines.shape[2]), "").score(lines)


def lines_of(spectrum, rng, lines=24, columns=40):
    return rng.normal(spectrum[:, None], 0.003, (lines, len(spectrum), columns)).astype(np.float32)


def seen(model, terms, spectrum, rng):
    hsi = HsiEvidence.of(scored(model, lines_of(spectrum, rng)).reshape(-1, PLANES), terms)
    return Evidence(rng.uniform(5000, 15000), RgbEvidence(np.ones(1), np.ones(1)), hsi)


def judge_of(model, terms, settings, review, folder):
    """After a review of (material, spectrum) pairs, with the SVM as it is read back."""
    rng = np.random.default_rng(2)
    evidence, materials = [seen(model, terms, spectrum, rng) for _, spectrum in review], [name for name, _ in review]
    train_svm(evidence, materials, terms, model.library, settings.fusion, "")[0].save(folder / "svm")
    return Judge(**vars(terms), darkest_reflectance=0.0, model=FusionModel.load(folder / "svm"), min_confidence=0.5)


@given(st.sampled_from(POLYMERS), st.integers(0, 1000), st.integers(20, 90))
def test_an_objects_pixels_add_up_to_its_signature(model, terms, polymer, seed, columns):
    rng = np.random.default_rng(seed)
    lines = lines_of(reflectance(polymer, rng), rng, columns=columns)
    mean = resampling(WAVELENGTHS_NM, np.array(model.card.wavelengths_nm), "") @ lines.mean(axis=(0, 2))
    pixels = scored(model, lines)
    expected = signatures_of(mean[None], model.signature_bands)[0]
    assert HsiEvidence.of(pixels.reshape(-1, PLANES), terms).signature == pytest.approx(expected, abs=0.015)
    assert np.array_equal(scored(model, lines[7:]), pixels[7:])


def test_a_speck_has_no_signature(model, terms):
    rng = np.random.default_rng(0)
    pixels = scored(model, lines_of(reflectance("PP", rng), rng, 2, 8)).reshape(-1, PLANES)
    assert HsiEvidence.of(pixels, terms).signature is None


def test_a_library_learns_in_steps_as_it_does_at_once():
    rng = np.random.default_rng(0)
    signatures, materials = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 30)), np.arange(40) % 2
    whole = Library.of(signatures, materials)
    stepped = whole._replace(axes=0 * whole.axes)
    for rows in (slice(0, 6), slice(6, None)):
        stepped = stepped.with_more(signatures[rows], materials[rows])
    assert np.abs(stepped.axes) == pytest.approx(np.abs(whole.axes), abs=1e-9)
    assert whole.residual(signatures[0], 0) < whole.residual(rng.normal(size=30), 0) - 5


def test_a_review_teaches_a_grade_and_what_it_never_showed_is_unknown(model, terms, settings, tmp_path):
    rng = np.random.default_rng(1)
    plain = [(name, reflectance(name, rng)) for name in POLYMERS * 15]
    filled = [("PP", ADDITIVE * reflectance("PP", rng)) for _ in range(16)]
    before, after = (judge_of(model, terms, settings, review, tmp_path) for review in (plain, plain + filled[:6]))

    def answers(judge, spectra):
        return {judge.verdict(seen(model, terms, spectrum, rng)).material for spectrum in spectra}

    fresh, foreign = [spectrum for _, spectrum in filled[6:]], [reflectance("PMMA", rng) for _ in range(10)]
    assert answers(before, fresh) == {"UNKNOWN"}
    assert answers(after, fresh) == {"PP"}
    assert answers(before, foreign) == answers(after, foreign) == {"UNKNOWN"}
    assert all(answers(after, [reflectance(name, rng)]) == {name} for name in POLYMERS)


def test_a_seam_parts_two_grades_but_not_two_thicknesses_of_one(model, terms):
    rng = np.random.default_rng(0)
    wall = reflectance("PP", rng)
    one, thicker, filled = (seen(model, terms, spectrum, rng).hsi for spectrum in (wall, wall**1.2, ADDITIVE * wall))
    assert _unlikeness(one, thicker) < 0.5 and _unlikeness(one, filled) > 2


def test_stored_evidence_keeps_its_signature_while_the_bands_stay(model, terms):
    rng = np.random.default_rng(0)
    evidence = seen(model, terms, reflectance("PS", rng), rng)
    stored = json.loads(json.dumps(evidence.named(terms)))
    assert Evidence.from_named(stored, terms).hsi.signature == pytest.approx(evidence.hsi.signature, abs=1e-4)
    later = Evidence.from_named(stored, Terms(terms.rgb_classes, terms.hsi_classes, terms.signature_nm[1:])).hsi
    assert later.signature is None and later.leader == evidence.hsi.leader


def test_an_svm_from_other_bands_is_refused(site, samples, hsirgb):
    labels = samples.folder / "truth/labels.hdr"
    hsirgb("train", "hsi", site.folder, samples.folder, "--labels", labels, "hsi.range_nm=[1000,1720]")
    with pytest.raises(InputError, match=r"other bands.*train fusion"):
        Cell.load(site)
