import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle_tools
from torchvision.models.detection import maskrcnn_resnet50_fpn

from hsirgb.commissioning.train_rgb import split_frames
from hsirgb.errors import InputError
from hsirgb.rgb import training
from hsirgb.rgb.coco import AnnotatedFrame, encode_mask, read_coco
from hsirgb.rgb.compositor import Canvas, Cutout
from hsirgb.rgb.detector import Detector
from hsirgb.rgb.evaluation import coco_results, mask_ap
from hsirgb.rgb.model import DetectorModel
from hsirgb.rgb.network import trained_network
from hsirgb.rgb.runtimes import MaskHead, openvino_part

SQUARE = np.pad(np.ones((4, 4), bool), ((2, 4), (2, 14)))
FROM_NOTHING = ["detector.training.pretrained=false", "detector.training.crop_px=96", "detector.training.batch=2"]


def export(folder, outlines, file_name="a.png", size=(20, 10)):
    notes = [{"id": 1, "image_id": 0, "category_id": 0, "segmentation": outline} for outline in outlines]
    images = [{"id": 0, "file_name": file_name, "width": size[0], "height": size[1]}]
    document = {"images": images, "categories": [{"id": 0, "name": "PET"}], "annotations": notes}
    (folder / "coco.json").write_text(json.dumps(document), encoding="utf-8-sig")
    return read_coco(folder / "coco.json")


def test_each_kind_of_outline_gives_the_same_mask(tmp_path):
    runs = {"size": [10, 20], "counts": [22, 4, 6, 4, 6, 4, 6, 4, 144]}
    dataset = export(tmp_path, [[[2, 2, 6, 2, 6, 6, 2, 6]], runs, encode_mask(SQUARE), [], [[1, 1, 5, 5]], [[3] * 6]])
    assert [np.array_equal(rle_tools.decode(rle), SQUARE) for _, rle in dataset.frames[0].objects] == [True] * 3
    assert (dataset.classes, dataset.without_outline) == (["PET"], 3)


@pytest.mark.parametrize("name", ["images\\a.jpg", "C:\\Users\\op\\a.jpg", "/data/upload/1/a.jpg"])
@pytest.mark.parametrize("size", [(20, 10), (10, 20)])
def test_images_are_found_and_turned_as_the_annotator_saw_them(tmp_path, name, size):
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "images").mkdir()
    Image.new("RGB", (20, 10)).save(tmp_path / "images/a.jpg", exif=exif)
    assert export(tmp_path, [], name, size).frames[0].read().shape[1::-1] == size


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cvat-boxes-only/instances_default.json", "218 annotations are boxes only"),
        ("labelstudio-windows/result.json", "136 of its 136 images are missing"),
        ("roboflow-facades/_annotations.coco.json", "81 of its 83 images are missing"),
    ],
)
def test_real_exports_that_cannot_train_say_why(shared, site, hsirgb, name, message):
    assert message in hsirgb("train", "rgb", site.folder, shared / "coco" / name, fails=True)


def test_a_real_run_length_export(shared):
    (frame,) = read_coco(shared / "coco/datumaro-rle/annotations/instances_val.json").frames
    assert [(name, rle_tools.area(rle)) for name, rle in frame.objects] == [("a", 2), ("b", 20)]
    assert frame.read().shape == (10, 5, 3)


def test_validation_frames_are_neighbours_and_never_synthetic():
    frames = [
        AnnotatedFrame(n, Path(f"{folder}/{n}"), (1, 1), []) for folder in ("a", "b", "synthetic") for n in range(10)
    ]
    assert [str(frame.path) for frame in split_frames(frames, 0.2)[1]] == ["a/8", "a/9", "b/8", "b/9"]


def test_what_is_pasted_on_top_hides_what_is_under_it():
    canvas, cover = Canvas(np.zeros((8, 8, 3), np.uint8)), np.full((4, 4), 255, np.uint8)
    for place in (0, 2):
        canvas.paste(Cutout(place, place, place, cover, np.full((4, 4, 3), 100 + place, np.uint8)))
    assert [np.count_nonzero(outline.cover) for outline in canvas.visible()] == [12, 16]
    assert canvas.image[[0, 3, 7], [0, 3, 7], 0].tolist() == [100, 102, 0]


def test_openvino_and_torch_agree(site, capture):
    model, frames = DetectorModel.load(site.path("detector")), read_coco(capture.folder / "truth/coco.json").frames
    detectors = (
        Detector(model, site.settings.detector.model_copy(update={"runtime": r})) for r in ("openvino", "torch")
    )
    first, second = (mask_ap(coco_results(d.detect, model.card.classes, frames), frames)["mask_ap"] for d in detectors)
    assert first > 0.7
    assert first == pytest.approx(second, abs=0.01)


def test_a_part_that_is_converted_on_one_region_takes_any_number(site):
    head = MaskHead(trained_network(DetectorModel.load(site.path("detector")))).eval()
    part = openvino_part(head, "one-region", threads=1)
    regions = torch.linspace(0, 1, 5)[:, None, None, None].repeat(1, 32, 14, 14)
    for count in (1, 5):
        assert part(regions[:count])[0].numpy() == pytest.approx(head(regions[:count])[0].numpy(), rel=0.05, abs=0.5)


def test_training_learns_and_resumes_after_an_interruption(site, capture, hsirgb, monkeypatch):
    command = ("train", "rgb", site.folder, capture.folder / "truth/coco.json", "--epochs", 4, "--json", *FROM_NOTHING)
    before, step, losses = site.path("detector").read_bytes(), training.Trainer._step, []

    def interrupted(trainer, batch, share):
        if len(losses) == 20:
            losses.append(None)
            raise KeyboardInterrupt
        losses.append(step(trainer, batch, share))
        return losses[-1]

    monkeypatch.setattr(training.Trainer, "_step", interrupted)
    hsirgb(*command, fails=True)
    assert site.path("detector").read_bytes() == before
    scores = json.loads(hsirgb(*command))
    assert scores["steps"] == len(losses) - 1 == 2 * scores["training_frames"]
    assert np.mean([loss["objectness"] for loss in losses[-10:]]) < 0.7 * losses[0]["objectness"]
    assert DetectorModel.load(site.path("detector")).card.scores["steps"] == scores["steps"]
    assert Path(scores["report"]).read_text().count("<img") == 2


def test_the_papers_detector_trains_only_its_heads_from_a_weights_file(site, capture, hsirgb, tmp_path):
    stock = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    stock = {name: value * 0.1 if "bn3.weight" in name else value for name, value in stock.items()}
    torch.save(stock, tmp_path / "coco.pth")
    small = ["detector.network.input_px=128", "detector.training.crop_px=96", "detector.network.proposals=5"]
    command = (
        "train",
        "rgb",
        site.folder,
        capture.folder / "truth/coco.json",
        "--epochs",
        0.1,
        "detector=paper",
        *small,
    )
    scores = json.loads(hsirgb(*command, f"detector.training.weights={tmp_path / 'coco.pth'}", "--json"))
    assert scores["validation_frames"] / len(capture.frames[::5]) == pytest.approx(0.2, abs=0.02)
    weights = DetectorModel.load(site.path("detector")).weights
    for name, kept in (("backbone.body.layer4.0.conv1.weight", True), ("roi_heads.box_head.fc7.weight", False)):
        assert np.array_equal(weights[name], stock[name].half().numpy()) == kept
    assert "none.pth" in hsirgb(*command, "detector.training.weights=none.pth", fails=True)


def test_a_mask_of_the_wrong_size_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.png does not cover"):
        export(tmp_path, [{"size": [10, 20], "counts": [5, 10**9]}])


def test_self_labelling_matches_the_truth(site, samples, hsirgb, tmp_path):
    site.path("detector").unlink()
    found = json.loads(
        hsirgb("label", site.folder, samples.folder, "--out", tmp_path / "out", "--synthetic", 5, "--json")
    )
    labelled = read_coco(tmp_path / "out/coco.json")
    labelled.require_images()
    truth = {Path(frame.path).stem: frame for frame in read_coco(samples.folder / "truth/coco.json").frames}
    pairs = [
        (ours, truth[ours.path.stem])
        for ours in labelled.frames
        if "real" in ours.path.parts and ours.path.stem in truth
    ]
    overlaps = [
        max(
            (rle_tools.iou([rle], [true], [False])[0, 0] for name, rle in ours.objects if name in true_name.split("_")),
            default=0,
        )
        for ours, theirs in pairs
        for true_name, true in theirs.objects
        if rle_tools.area(true) > 3000
    ]
    assert found["synthetic_frames"] == 5
    assert len(overlaps) > 20
    assert np.mean(np.array(overlaps) > 0.85) > 0.9


def test_self_labelling_outlines_what_it_cannot_name(site, capture, hsirgb, tmp_path):
    found = json.loads(
        hsirgb("label", site.folder, capture.folder, "--out", tmp_path / "out", "--synthetic", 0, "--json")
    )
    assert found["objects"]["UNKNOWN"] >= 1
