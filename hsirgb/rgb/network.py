"""The two Mask R-CNN architectures, both assembled from torchvision's parts."""

import logging
from functools import partial
from pickle import UnpicklingError
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.functional import dropout, interpolate
from torchvision.models.detection import MaskRCNN, MaskRCNN_ResNet50_FPN_Weights
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads
from torchvision.ops import Conv2dNormActivation, FrozenBatchNorm2d, MultiScaleRoIAlign

from hsirgb.errors import InputError
from hsirgb.rgb.model import DetectorModel
from hsirgb.site.settings import DetectorTraining, Network

BOX_CHANNELS, MASK_CHANNELS, HIDDEN_UNITS = 64, 32, 256
MASK_ONLY_LEVEL = "masks"  # no region is proposed from this level of the pyramid
LEVELS = {"light": (MASK_ONLY_LEVEL, "boxes"), "resnet50_fpn": ("0", "1", "2", "3", "pool")}


def _timm_features(name: str, **options: Any) -> nn.Module:
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the ImageNet classifier goes unused
    if not timm.is_model(name):
        raise InputError(f"detector.network.backbone: timm has no model named {name}")
    return timm.create_model(name, features_only=True, out_indices=(-4, -3, -2, -1), **options)


class LightPyramid(nn.Module):
    """A timm backbone under a top-down pyramid with two outputs: stride 16 for boxes and stride 4 for masks."""

    out_channels = BOX_CHANNELS

    def __init__(self, name: str) -> None:
        super().__init__()
        self.body = _timm_features(name, pretrained=False)
        widths = (MASK_CHANNELS, MASK_CHANNELS, BOX_CHANNELS, BOX_CHANNELS)
        self.lateral = nn.ModuleList(
            Conv2dNormActivation(channels, width, 1, activation_layer=None)
            for channels, width in zip(self.body.feature_info.channels(), widths, strict=True)
        )
        self.mix_16 = Conv2dNormActivation(BOX_CHANNELS, BOX_CHANNELS)
        self.narrow = nn.Conv2d(BOX_CHANNELS, MASK_CHANNELS, 1)
        self.mix_8 = Conv2dNormActivation(MASK_CHANNELS, MASK_CHANNELS)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        at_4, at_8, at_16, at_32 = (conv(level) for conv, level in zip(self.lateral, self.body(images), strict=True))
        boxes = self.mix_16(at_16 + interpolate(at_32, scale_factor=2.0))
        middle = self.mix_8(at_8 + interpolate(self.narrow(boxes), scale_factor=2.0))
        return {MASK_ONLY_LEVEL: at_4 + interpolate(middle, scale_factor=2.0), "boxes": boxes}


class SharedBoxPredictor(nn.Module):
    """One box for all classes: an outline does not depend on the material, and rare classes gain from the rest."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classify = nn.Linear(HIDDEN_UNITS, classes)
        self.refine = nn.Linear(HIDDEN_UNITS, 4)

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return self.classify(dropout(hidden, 0.3, self.training)), self.refine(hidden).repeat(
            1, self.classify.out_features
        )


class SharedMaskPredictor(nn.Module):
    """One mask for all classes, for the same reason."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        # Each cell gives its four quarters, at a fraction of the cost of a transposed convolution.
        self.outline = nn.Sequential(nn.Conv2d(MASK_CHANNELS, 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.outline(hidden).expand(-1, self.classes, -1, -1)


def _light(backbone: str, classes: int) -> MaskRCNN:
    return MaskRCNN(
        LightPyramid(backbone),
        rpn_anchor_generator=AnchorGenerator(((32, 64, 128),), ((0.5, 1.0, 2.0),)),
        rpn_pre_nms_top_n_train=300,
        rpn_post_nms_top_n_train=48,
        rpn_fg_iou_thresh=0.6,
        rpn_batch_size_per_image=128,
        box_roi_pool=MultiScaleRoIAlign(["boxes"], 5, 1),
        box_head=TwoMLPHead(BOX_CHANNELS * 5 * 5, HIDDEN_UNITS),
        box_predictor=SharedBoxPredictor(classes + 1),
        box_batch_size_per_image=32,
        box_positive_fraction=0.5,
        mask_roi_pool=MultiScaleRoIAlign([MASK_ONLY_LEVEL], 14, 1),
        mask_head=MaskRCNNHeads(MASK_CHANNELS, (MASK_CHANNELS,) * 3, 1),
        mask_predictor=SharedMaskPredictor(classes + 1),
    )


def build_network(network: Network, classes: int) -> MaskRCNN:
    """An untrained network for `classes` kinds of object. Nothing is downloaded."""
    if network.architecture == "light":
        return _light(network.backbone or "", classes)
    norm = partial(FrozenBatchNorm2d, eps=0.0)  # as the COCO weights were trained
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=5, norm_layer=norm)
    return MaskRCNN(backbone, classes + 1, rpn_post_nms_top_n_train=500, box_batch_size_per_image=64)


def trained_network(model: DetectorModel) -> MaskRCNN:
    network = build_network(model.card.network, len(model.card.classes))
    network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    return network.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def proposal_levels(features: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: level for name, level in features.items() if name != MASK_ONLY_LEVEL}


class Normalise(nn.Module):
    """Frames (n, height, width, RGB) of bytes, as the ImageNet backbones expect them."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor((0.485, 0.456, 0.406)))
        self.spread = nn.Buffer(255 * torch.tensor((0.229, 0.224, 0.225)))

    def forward(self, images: Tensor) -> Tensor:
        return ((images.float() - self.mean) / self.spread).permute(0, 3, 1, 2)


def load_pretrained(model: MaskRCNN, network: Network, training: DetectorTraining) -> None:
    """Start from published weights: ImageNet's for a light backbone, COCO's for all of ResNet-50 FPN."""
    source = training.weights or f"the published weights of {network.backbone or 'maskrcnn_resnet50_fpn'}"
    try:
        if network.architecture == "light":
            origin = {"file": str(training.weights)} if training.weights else None
            body = _timm_features(network.backbone or "", pretrained=True, pretrained_cfg_overlay=origin)
            model.backbone.body.load_state_dict(body.state_dict())
            return
        if training.weights:
            state = torch.load(training.weights, map_location="cpu", weights_only=True)
        else:
            state = MaskRCNN_ResNet50_FPN_Weights.COCO_V1.get_state_dict(check_hash=True)
        class_layers = ("roi_heads.box_predictor", "roi_heads.mask_predictor.mask_fcn_logits")
        kept = {name: value for name, value in state.items() if not name.startswith(class_layers)}
        missing = [key for key in model.load_state_dict(kept, strict=False)[0] if not key.startswith(class_layers)]
    except (OSError, RuntimeError, UnpicklingError, SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot load {source}: {cause}. Name a file with detector.training.weights=FILE") from None
    if missing:
        raise InputError(f"{source}: not the weights of maskrcnn_resnet50_fpn; it lacks {missing[0]}")


def freeze(model: MaskRCNN, frozen: str) -> None:
    """Put the model in training mode, less the layers that stay as they are."""
    model.train()
    body = model.backbone.body
    if frozen == "backbone":
        model.backbone.requires_grad_(False).eval()
    elif frozen == "stem":
        # The first stages hold general edge filters, and their large maps make them the dearest to train.
        stages = [
            stage for child in body.children() for stage in (child if isinstance(child, nn.Sequential) else [child])
        ]
        for stage in [stage for stage in stages if any(True for _ in stage.parameters())][:3]:
            stage.requires_grad_(False).eval()
        for layer in depthwise_layers(model):  # on a CPU their gradients are dear, and they are few weights
            layer.requires_grad_(False)


def depthwise_layers(model: MaskRCNN) -> list[nn.Conv2d]:
    return [layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and layer.groups > 1]
