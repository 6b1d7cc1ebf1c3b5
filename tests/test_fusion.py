import json
import shutil

import numpy as np
import pytest
from sklearn.svm import SVC

from hsirgb.commissioning.reviewed import decide_all, match, read_objects
from hsirgb.errors import InputError
from hsirgb.fusion import training
from hsirgb.fusion.evidence import Evidence, HsiEvidence, RgbEvidence, Terms
from hsirgb.fusion.svm import FusionModel
from hsirgb.hsi.model import BELT_DISTANCE, FIRST_MATERIAL, HsiModel
from hsirgb.pipeline.cell import Cell
from hsirgb.rgb.detections import MASK_PX, Detections
from hsirgb.rgb.detector import Detector
from hsirgb.site.folder import Site
from hsirgb.site.scores import Confusion, folds_by_object, wilson_interval
from hsirgb.site.tables import read_table
from hsirgb.sources.capture import Capture


def run(site, capture, *overrides):
    """The true materials, the decisions on them by index, and all the decisions."""
    objects = read_objects(capture.folder / "truth/objects.csv", capture, site.settings.plant.belt)
    decisions = decide_all(Cell.load(Site.open(site.folder, overrides)), capture)
    return objects.materials, match(objects, decisions), decisions


def halved(found):
    """Each detection as two unsure ones, a left and a right half."""
    left = np.arange(MASK_PX) < MASK_PX // 2
    masks = np.concatenate([found.masks * left, found.masks * ~left])
    return Detections(np.tile(found.boxes_px, (2, 1)), 0.7 * np.tile(found.class_scores, (2, 1)), masks)


def test_an_object_that_the_detector_splits_is_joined_again(site, samples, monkeypatch):
    detect = Detector.detect_batch
    monkeypatch.setattr(Detector, "detect_batch", lambda *arguments: list(map(halved, detect(*arguments))))
    materials, matched, decisions = run(site, samples)
    assert len(matched) >= 0.95 * len(materials)
    assert len(decisions) <= 1.15 * len(materials)


def test_each_object_gets_one_right_decision_on_a_rough_belt(site, capture):
    materials, matched, decisions = run(site, capture)
    assert len(materials) >= 25
    assert len(matched) == len(materials) == len(decisions)
    assert np.mean([matched[n].verdict.material == material for n, material in enumerate(materials)]) >= 0.95
    heights = read_table(capture.folder / "truth/objects.csv").numbers("z_mm")
    assert np.percentile([abs(matched[n].z_mm - z_mm) for n, z_mm in enumerate(heights)], 90) < 10


def test_missing_lines_are_declared_and_never_read_as_dark_plastic(site, capture):
    broken = Capture(capture.folder)
    broken.batches = broken.batches[:6]
    _, matched, decisions = run(site, broken)
    blind = [decision.verdict for decision in decisions if decision.evidence.hsi is None]
    assert len(blind) > len(matched) / 2
    assert all(verdict.sensors == "rgb" and verdict.material in (verdict.rgb_material, "UNKNOWN") for verdict in blind)


def test_what_the_detector_misses_is_still_counted(site, capture):
    broken = Capture(capture.folder)
    broken.frames = broken.frames[:10]
    materials, matched, decisions = run(site, broken)
    assert {decision.verdict.sensors for decision in decisions} == {"hsi"}
    assert sum(decision.verdict.material == materials[n] for n, decision in matched.items()) >= 0.75 * len(materials)
    assert len(decisions) <= len(materials)


def test_under_a_dim_lamp_the_belt_is_not_taken_for_an_object(site, samples):
    dim, dark = Capture(samples.folder), samples.references(4095).dark
    dim.lines = lambda stamps: (dark + 0.7 * (samples.lines(stamps) - dark)).astype(np.uint16)
    materials, matched, decisions = run(site, dim)
    assert len(materials) == len(matched) == len(decisions)


@pytest.mark.parametrize(("camera", "unneeded"), [("rgb", "hsi"), ("hsi", "detector")])
def test_one_camera_needs_only_its_own_model(site, capture, camera, unneeded):
    site.path(unneeded).unlink()
    site.path("fusion").unlink()
    materials, matched, _ = run(
        site, Capture(capture.folder, camera == "hsi", camera == "rgb"), f"fusion={camera}_only"
    )
    assert sum(materials[n] in d.verdict.material.split("_") for n, d in matched.items()) >= 0.65 * len(materials)
    assert not any(d.verdict.material == "ALU" for n, d in matched.items() if materials[n] == "DARK_PP")


def test_a_model_that_never_saw_the_belt_does_not_take_it_for_an_object(site, capture):
    model = HsiModel.load(site.path("hsi"))
    model.folded.limits[BELT_DISTANCE] = -1
    model.save(site.path("hsi"))
    materials, _, decisions = run(site, capture)
    assert len(decisions) == len(materials)
    with pytest.raises(InputError, match="BACKGROUND"):
        run(site, capture, "fusion=hsi_only")


@pytest.mark.parametrize("classes", [2, 5])
def test_the_stored_svm_gives_scikit_learns_margins(settings, classes):
    rng = np.random.default_rng(0)
    labels = np.arange(120) % classes
    features, everything = rng.normal(labels[:, None], 1, (120, 6)), np.ones(120, bool)
    examples = training.Examples(features, labels, np.arange(120), np.ones(120), everything)
    svm = training._fit(examples, 3.5, 1, settings.fusion.model_copy(update={"pca_components": 4}))
    points = features @ svm.projection + svm.offset
    expected = SVC(C=3.5, gamma="scale", decision_function_shape="ovo").fit(points, labels).decision_function(points)
    assert svm.margins(features) == pytest.approx(expected if classes > 2 else -expected[:, None], abs=1e-2)


def test_the_rgb_camera_overrules_the_hsi_only_where_the_spectra_fit_poorly(settings):
    rng, names = np.random.default_rng(0), ["A", "B", "C"]

    def seen(rgb, hsi, misfit):
        scores, counts = np.eye(3)[rgb], 1 + 500 * np.eye(FIRST_MATERIAL + 3)[FIRST_MATERIAL + hsi]
        fit = HsiEvidence(counts, np.full(len(counts), misfit), rng.normal(-1.5, 0.3))
        return Evidence(rng.uniform(8000, 12000), RgbEvidence(scores, scores), fit)

    reviewed = [seen(n % 3, n % 3, rng.uniform(-4, -2)) for n in range(240)]
    model, _ = training.train_svm(reviewed, names * 80, Terms(names, names, []), None, settings.fusion, "")
    assert model.probabilities(seen(0, 1, -3.0)).argmax() == 1
    assert model.probabilities(seen(0, 1, 0.7)).argmax() == 0


def test_a_bottle_under_a_sleeve_is_named_by_its_ends_and_its_look(settings):
    rng, names = np.random.default_rng(0), ["A", "B", "C"]

    def seen(rgb, shares):
        counts = 1 + 500 * np.r_[np.zeros(FIRST_MATERIAL), shares]
        fit = HsiEvidence(counts, np.full(len(counts), rng.uniform(-4, -2)), rng.normal(-1.5, 0.3))
        return Evidence(rng.uniform(8000, 12000), RgbEvidence(np.eye(3)[rgb], np.eye(3)[rgb]), fit)

    reviewed = [seen(n % 3, np.eye(3)[n % 3]) for n in range(120)]
    model, _ = training.train_svm(reviewed, names * 40, Terms(names, names, []), None, settings.fusion, "")
    assert model.probabilities(seen(0, [0.2, 0.8, 0])).argmax() == 0


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_train_fusion(site, samples, hsirgb, preset):
    command = ("train", "fusion", site.folder, samples.folder, "--objects", samples.folder / "truth/objects.csv")
    scores = json.loads(hsirgb(*command, f"fusion={preset}", "--json"))
    assert scores["objects"] == scores["listed"]
    assert scores["held_out_mean_class_accuracy"] > (0.9 if preset == "default" else 0.5)
    assert (FusionModel.load(site.path("fusion")).svm.support.shape[1] == 4) == (preset == "paper")


def test_another_captures_objects_are_refused(site, capture, samples, hsirgb):
    objects = samples.folder / "truth/objects.csv"
    assert "of that capture" in hsirgb("train", "fusion", site.folder, capture.folder, "--objects", objects, fails=True)


def test_evaluate_makes_all_five_tables_and_keeps_text_as_text(site, capture, hsirgb, tmp_path):
    truth = shutil.copytree(capture.folder / "truth", tmp_path / "truth")
    (truth / "objects.csv").write_text((truth / "objects.csv").read_text().replace("ALU", "<b>$x^$"))
    data = ["--hsi", capture.folder, "--labels", truth / "labels.hdr", "--coco", capture.folder / "truth/coco.json"]
    data += ["--capture", capture.folder, "--objects", truth / "objects.csv"]
    assert "Table 5" in hsirgb("evaluate", site.folder, "--out", tmp_path, *data)
    figures, page = json.loads((tmp_path / "evaluation.json").read_text()), (tmp_path / "evaluation.html").read_text()
    assert figures["table1_hsi_pixels"]["by_class"]["PET"]["precision"] > 0.95
    assert figures["table2_hsi_objects"]["PET"]["over_50"]["rate"] > 0.8
    assert figures["table3_rgb"]["mask_ap"] > 0.7
    assert figures["table4_cell"]["by_class"]["<b>$x^$"]["sensitivity"] == 0
    assert figures["table5_compared"]["PET"]["joint"]["rate"] == 1
    assert "&lt;b&gt;$x^$" in page and "<b>" not in page and "worst mistakes" in page


def test_every_measure_comes_from_one_matrix():
    row = Confusion.of(list("aaaabbbbbb"), list("aaa?abbbbb")).by_class()["a"]
    assert [row[name] for name in ("precision", "sensitivity", "fnr", "fpr", "f1")] == [0.75, 0.75, 0.25, 0.1667, 0.75]
    assert wilson_interval(8, 10) == pytest.approx([0.4902, 0.9433])


def test_folds_never_part_an_object():
    objects = np.repeat(np.arange(20), 3)
    folds = folds_by_object(objects % 2, objects, 5).reshape(20, 3)
    assert (folds == folds[:, :1]).all()
    assert np.bincount(folds[::2, 0]).tolist() == [2] * 5
