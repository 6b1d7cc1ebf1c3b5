import numpy as np
import pytest
import torch
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from hsirgb.rgb.coco import read_coco
from hsirgb.rgb.detector import Detector
from hsirgb.rgb.gpu import fold_frozen_norms
from hsirgb.rgb.images import size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.rgb.regions import moved, pooled, unsuppressed, unsuppressed_by_rounds

seeds = pytest.mark.parametrize("seed", range(5))


def random_boxes(seed, *shape, largest=120):
    torch.manual_seed(seed)
    corners = 100 * torch.rand(*shape, 2)
    return torch.cat([corners, corners + 4 + largest * torch.rand(*shape, 2)], -1)


@seeds
def test_boxes_move_as_torchvision_moves_them(seed):
    boxes, coder = random_boxes(seed, 50), BoxCoder((10.0, 10.0, 5.0, 5.0))
    offsets = 10 * torch.randn(50, 4)
    torch.testing.assert_close(moved(boxes, offsets, coder), coder.decode_single(offsets, boxes), atol=1e-3, rtol=1e-4)


@seeds
def test_suppression_by_rounds_keeps_the_same_boxes(seed):
    boxes = random_boxes(seed, 3, 300)
    kept = unsuppressed(boxes, 0.5)
    assert 0.05 < kept.float().mean() < 0.6
    assert torch.equal(unsuppressed_by_rounds(boxes, 0.5), kept)


def test_a_chain_longer_than_the_rounds_loses_no_box():
    chain = (torch.tensor([0.0, 0, 10, 10]) + torch.arange(60)[:, None] * torch.tensor([3, 0, 3, 0]))[None]
    kept = unsuppressed(chain, 0.5)
    assert kept.sum() == 30
    assert unsuppressed_by_rounds(chain, 0.5)[kept].all()


@seeds
def test_each_box_is_pooled_from_the_level_that_torchvision_takes(seed):
    boxes, pool = random_boxes(seed, 2, 30, largest=500), MultiScaleRoIAlign(list("0123"), 7, 2)
    features = {str(n): torch.randn(2, 3, 160 >> n, 160 >> n) for n in range(4)}
    ours = pooled(pool, features, torch.arange(60) // 30, boxes.flatten(0, 1), 640)
    torch.testing.assert_close(ours, pool(features, list(boxes), [(640, 640)] * 2))


@torch.inference_mode()
def test_folding_the_norms_changes_no_feature():
    torch.manual_seed(0)
    network, image = resnet_fpn_backbone(backbone_name="resnet18", weights=None), torch.randn(1, 3, 64, 64)
    for statistic in network.buffers():
        statistic.uniform_(0.5, 1.0)
    before = network(image)
    fold_frozen_norms(network)
    assert not any(isinstance(layer, FrozenBatchNorm2d) for layer in network.modules())
    torch.testing.assert_close(network(image), before, atol=1e-2, rtol=1e-3)


def test_a_batch_finds_what_its_frames_find_alone(site, capture):
    settings = site.settings.detector.model_copy(update={"runtime": "torch"})
    detector = Detector(DetectorModel.load(site.path("detector")), settings, device="cpu")
    images = [frame.read() for frame in read_coco(capture.folder / "truth/coco.json").frames[::4]]
    batch = detector.detect_batch(images, size_of(images[0]))
    assert sum(map(len, batch)) > len(images)
    for image, together in zip(images, batch, strict=True):
        alone = detector.detect(image)
        np.testing.assert_allclose(together.boxes_px, alone.boxes_px, atol=0.1)
        np.testing.assert_allclose(together.masks, alone.masks, atol=3)
