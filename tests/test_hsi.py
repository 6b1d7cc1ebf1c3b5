import csv
import json

import numpy as np
import pytest

from hsirgb.errors import InputError
from hsirgb.hsi.bands import resampling
from hsirgb.hsi.envi import AXES, open_cube, wavelength_fields, write_cube
from hsirgb.hsi.model import BACKGROUND, FIRST_MATERIAL, FOREIGN, LABEL, NO_SIGNAL, SATURATED, with_rejection
from hsirgb.hsi.plsda import train_plsda
from hsirgb.hsi.references import References, references_for
from hsirgb.hsi.scorer import Scorer
from hsirgb.hsi.spectra import Spectra, spectra_from_cube
from hsirgb.site.config import load_settings
from hsirgb.sources.simulator.spectra import WAVELENGTHS_NM, reflectance

POLYMERS = ["PET", "PE", "PP", "PS"]


def drawn(names, seed=0):
    rng = np.random.default_rng(seed)
    values = np.array([reflectance(name, rng) for name in names])
    return Spectra(WAVELENGTHS_NM, values + rng.normal(0, 0.001, values.shape), np.array(names), np.arange(len(names)))


@pytest.fixture(scope="module")
def model(settings):
    return train_plsda(drawn(POLYMERS * 30), settings.hsi, "drawn").model


def answers(model, values, wavelengths_nm=WAVELENGTHS_NM):
    return with_rejection(Scorer(model, References.none(wavelengths_nm, 1), "input").score_spectra(values))


@pytest.mark.parametrize("overrides", [[], ["hsi=paper"], ["hsi.step_nm=48", "hsi.range_nm=[1000,1720]"]])
def test_the_kernel_agrees_with_scikit_learn(samples, capture, overrides):
    references = samples.references(4095)
    spectra = spectra_from_cube(samples.cube, references, samples.folder / "truth/labels.hdr")
    trained = train_plsda(spectra, load_settings({}, overrides).hsi, "samples")
    lines = capture.cube.read(3300, 900)
    ours = Scorer(trained.model, references, "capture").score(lines)[..., LABEL].ravel()
    binning = resampling(WAVELENGTHS_NM, np.array(trained.model.card.wavelengths_nm), "")
    pixels = (binning @ references.reflectance(lines)).transpose(0, 2, 1).reshape(len(ours), -1)
    theirs, materials = trained.model.folded.labels[trained.estimator.predict(pixels)], ours >= FIRST_MATERIAL
    assert materials.sum() > 20_000
    assert np.mean((ours == theirs)[materials]) >= 0.9999
    assert np.mean(ours == BACKGROUND) > 0.5


def test_two_classes_are_enough(settings):
    model = train_plsda(drawn(["PE", "PET"] * 10), settings.hsi.model_copy(update={"confidence": None}), "").model
    assert answers(model, drawn(["PE", "PET"], 1).values).tolist() == [FIRST_MATERIAL, FIRST_MATERIAL + 1]


def test_a_foreign_polymer_is_unknown_and_known_ones_are_not(model):
    assert (answers(model, drawn(["PMMA"] * 20, 1).values) == FOREIGN).all()
    fresh = drawn(POLYMERS * 25, 1)
    assert np.mean(np.array(model.label_names)[answers(model, fresh.values)] == fresh.labels) >= 0.9


@pytest.mark.parametrize("value", [0.0, -1.0, np.nan, np.inf, -np.inf, 1e30])
def test_pixels_without_a_usable_signal_get_no_material(model, value):
    spectra = drawn(["PET"] * 2, 1).values
    spectra[0] = value
    spectra[1, 20] = value if not np.isfinite(value) else np.nan
    assert set(answers(model, spectra)) <= {NO_SIGNAL, SATURATED}


def test_glints_are_saturated_and_dead_elements_are_mended(model):
    white, dark = np.full((64, 8), 3200.0), np.full((64, 8), 200.0)
    white[19, 1], white[30, 2], dark[30, 2] = 200, 4095, 4095
    lines = (dark + drawn(["PP"], 1).values[0][:, None] * (white - dark)).astype(np.uint16)[None]
    lines[0, 5, 0] = 4095
    labels = with_rejection(Scorer(model, References.measured(WAVELENGTHS_NM, white, dark, 4095), "").score(lines))
    assert [model.label_names[label] for label in labels[0]] == ["SATURATED"] + ["PP"] * 7


@pytest.mark.parametrize("grid", [np.linspace(900, 1750, 300), np.linspace(1750, 900, 100)])
def test_other_wavelength_grids_are_resampled(model, grid):
    values = np.array([np.interp(grid, WAVELENGTHS_NM, row) for row in drawn(POLYMERS, 1).values])
    scored = Scorer(model, References.none(grid, 1), "").score_spectra(values)
    assert [model.label_names[label] for label in scored[:, LABEL]] == POLYMERS


@pytest.mark.parametrize(
    ("grid", "message"), [(np.arange(900, 1500, 5.0), "cover"), (np.arange(900, 1800, 50.0), "apart")]
)
def test_a_grid_that_cannot_serve_is_refused(model, grid, message):
    with pytest.raises(InputError, match=message):
        Scorer(model, References.none(grid, 1), "input")


def test_a_shifted_axis_is_refused_with_the_shift_that_mends_it(model, site, hsirgb, tmp_path):
    model.save(site.path("hsi"))
    lines = drawn(POLYMERS * 10, 1).values.astype(np.float32)[:, :, None]
    write_cube(tmp_path / "cube.hdr", lines, wavelength_fields(WAVELENGTHS_NM - 12))
    command = ("classify", site.folder, tmp_path / "cube.hdr", "--out", tmp_path / "map.hdr")
    assert "hsi.shift_nm=12" in hsirgb(*command, fails=True)
    hsirgb(*command, "hsi.shift_nm=12")
    result = open_cube(tmp_path / "map.hdr")
    assert np.mean(np.array(result.class_names)[result.read().ravel()] == POLYMERS * 10) >= 0.9
    assert "overwrite" in hsirgb(*command[:-1], tmp_path / "cube.png", fails=True)


@pytest.mark.parametrize(
    ("interleave", "dtype", "order", "suffix", "offset"),
    [
        ("BIL", "<u2", "", ".raw", 0),
        ("bip", ">u2", "byte order = 1", ".DAT", 7),
        ("Bsq", "<u2", "Byte Order = 0", "", 0),
    ],
)
def test_envi_layouts_read_alike(tmp_path, interleave, dtype, order, suffix, offset):
    cube = np.arange(24, dtype=np.uint16).reshape(2, 3, 4)
    (tmp_path / f"c{suffix}").write_bytes(
        bytes(offset) + cube.transpose(AXES[interleave.lower()]).astype(dtype).tobytes()
    )
    fields = f"lines = 2\nbands = 3\nsamples = 4\ndata type = 12\ninterleave = {interleave}\nheader offset = {offset}"
    (tmp_path / "c.hdr").write_text(f"ENVI\n{fields}\n{order}\nwavelength = {{1.0, 1.1,\n 1.2}}\n")
    for argument in ("c.hdr", f"c{suffix}"):
        opened = open_cube(tmp_path / argument)
        assert np.array_equal(opened.read(1), cube[1:])
        assert opened.wavelengths_nm == pytest.approx([1000, 1100, 1200])


def test_short_data_and_bad_references_are_named(tmp_path):
    fields = wavelength_fields(np.array([1000.0, 1100.0]))
    for name in ("c", "WHITEREF_c", "DARKREF_c"):
        write_cube(tmp_path / f"{name}.hdr", np.full((2, 2, 8), 200, np.uint16), fields)
    with pytest.raises(InputError, match=r"WHITEREF_c\.hdr.*hardly above"):
        references_for(open_cube(tmp_path / "c.hdr"), 4095)
    (tmp_path / "c.raw").write_bytes(bytes(10))
    with pytest.raises(InputError, match=r"c\.raw is short.*64 bytes, found 10"):
        open_cube(tmp_path / "c.hdr")


@pytest.mark.parametrize(
    ("header", "message"), [('990,"1,010.5"', "not a plain wavelength"), ('990,"1,010"', "one unit")]
)
def test_a_wavelength_is_never_dropped_or_misread_in_silence(tmp_path, hsirgb, header, message):
    (tmp_path / "s.csv").write_text(f"label,980,{header}\nPET,1,1,1\n")
    assert message in hsirgb("inspect", tmp_path / "s.csv", fails=True)


def test_vendors_cubes_are_read_or_refused_with_the_cause(shared, hsirgb):
    from spectral.io import envi

    for header in (shared / "envi").glob("*/*.hdr"):
        if "header_only" in header.name:
            assert "is missing" in hsirgb("inspect", header, fails=True)
        else:
            found = json.loads(hsirgb("inspect", header, "--json"))
            stored = np.fromfile(found["data"], found["type"])
            assert found["lines"] * found["samples"] == stored.size / int(envi.read_envi_header(header)["bands"])
            assert found["mean"] * found["scale_factor"] == pytest.approx(np.nanmean(stored, dtype=float))


def test_real_spectra(shared, site, hsirgb, tmp_path):
    trained = json.loads(hsirgb("train", "hsi", site.folder, shared / "spectra/plastic_scanner.csv", "--json"))
    assert trained["cross_validated_f1"] >= 0.97

    def classified(name):
        hsirgb("classify", site.folder, shared / f"spectra/{name}.csv", "--out", tmp_path / "out.csv")
        return [(row["label"], row["predicted"]) for row in csv.DictReader((tmp_path / "out.csv").open())]

    usgs = classified("usgs")
    assert sum(label == said for label, said in usgs) >= 19
    assert all(said in (label, "UNKNOWN") for label, said in usgs)
    assert np.mean([said == "UNKNOWN" for _, said in classified("other_polymers")]) >= 0.8
    grid = shared / "envi/plastics_grid/grid.hdr"
    assert "nm below the model's" in hsirgb("classify", site.folder, grid, "--out", tmp_path / "map", fails=True)
