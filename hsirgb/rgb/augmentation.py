"""Training crops: annotated frames, moved and relit, with cut-outs of other objects pasted on them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from pycocotools import mask as rle_tools

from hsirgb.rgb.coco import AnnotatedFrame
from hsirgb.rgb.compositor import Canvas, Cutout, shift, stretch, turn
from hsirgb.rgb.images import network_size, shrink, size_of

MIN_VISIBLE_PX = 40
MOST_HIDDEN = 0.45  # of an object, by one that is pasted on it
RELABELLED_SHARE, HINGED_SHARE, HEAPED_SHARE = 0.35, 0.08, 0.35


@dataclass(frozen=True)
class Scene:
    """An annotated frame at the size that the network sees."""

    image: np.ndarray
    objects: list[Cutout]

    def free_objects(self) -> list[Cutout]:
        """Cut-outs of the objects that touch neither the frame's edge nor another object, and so are whole."""
        crowd = np.pad(np.zeros(np.array(self.image.shape[:2]) - 4, np.uint8), 2, constant_values=1)
        for outline in self.objects:
            crowd[outline.window] += cv2.dilate(outline.cover, np.ones((3, 3))) > 0
        return [o.lifted_from(self.image) for o in self.objects if not (crowd[o.window][o.cover > 0] > 1).any()]


def load_scene(frame: AnnotatedFrame, classes: list[str], input_px: int) -> Scene:
    size = network_size(frame.size, input_px)
    # Masks decode in column order, so they are shrunk on their side and only then turned.
    covers = [(name, shrink(rle_tools.decode(rle).T * 255, size[::-1]).T.copy()) for name, rle in frame.objects]
    outlines = (Cutout(classes.index(name), 0, 0, cover).trimmed() for name, cover in covers)
    return Scene(shrink(frame.read(), size), [outline for outline in outlines if outline])


def scatter(canvas: Canvas, cutout: Cutout, rng: np.random.Generator, size_range: float = 1.3) -> None:
    """Paste at a random place, angle, size and brightness, where it hides little of any other object."""
    size = size_of(canvas.image)
    scales = size_range ** rng.uniform(-1, 1) * rng.uniform(0.85, 1.15, 2) * (rng.choice([-1, 1]), 1)
    pose = turn(rng.uniform(0, 360)) @ stretch(*scales) @ turn(rng.uniform(0, 180)) @ shift(*-cutout.centre)
    heaped = canvas.layers and rng.random() < HEAPED_SHARE
    for _ in range(4):
        place = rng.uniform(0, size)
        if heaped:
            host = canvas.layers[rng.integers(len(canvas.layers))]
            place = host.centre + rng.uniform(-0.5, 0.5, 2) * size_of(host.cover)
        placed = cutout.warped(shift(*place) @ pose, size)
        if placed is None:
            continue
        under = np.zeros(canvas.image.shape[:2], np.uint8)
        under[placed.window] = placed.cover
        shared = [(cv2.min(layer.cover, under[layer.window]).sum(), layer.cover.sum()) for layer in canvas.layers]
        if all(hidden <= MOST_HIDDEN * whole for hidden, whole in shared):
            canvas.paste(placed, light=1.35 ** rng.uniform(-1, 0.7))
            return


def _recoloured(cutout: Cutout, rng: np.random.Generator) -> Cutout:
    """Print and dye say little about a material, so the network must not learn an object by its colours."""
    hsv = cv2.cvtColor(cutout.pixels, cv2.COLOR_BGR2HSV_FULL)
    hsv[..., 0] += np.uint8(rng.integers(256))
    return replace(cutout, pixels=cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL))


def _hinged(cutout: Cutout, rng: np.random.Generator) -> Cutout:
    """The object joined to its own mirror image along a long side, as an open tray or a split carton is."""
    centre, (width, height), angle_deg = cv2.minAreaRect(cv2.findNonZero(cutout.cover))
    if width > height:
        width, height, angle_deg = height, width, angle_deg + 90
    size = (max(round(0.8 * width * rng.uniform(0.88, 0.98)), 2), max(round(0.8 * height), 2))
    upright = stretch(0.8, 0.8) @ shift(width / 2, height / 2) @ turn(-angle_deg) @ shift(-centre[0], -centre[1])
    halves = [cv2.warpAffine(layer, upright[:2], size) for layer in (cutout.cover, cutout.pixels)]
    cover, pixels = (np.hstack([half, half[:, ::-1]]) for half in halves)
    return Cutout(cutout.label, 0, 0, cover, pixels)


def _relabel(image: np.ndarray, outline: Cutout, donor: Cutout, rng: np.random.Generator) -> None:
    """Print a band or a panel of another object's surface on this one, which is still one object.

    A site has too few kinds of object for the network to learn otherwise that a change of look is not an edge.
    """
    assert donor.pixels is not None
    height, width = outline.cover.shape
    centre = rng.uniform(0.2, 0.8, 2) * (width, height)
    longest = max(width, height)
    sides = rng.uniform(0.15, 0.5) * longest, longest * (2 if rng.random() < 0.6 else rng.uniform(0.15, 0.5))
    corners = cv2.boxPoints((tuple(centre), sides, rng.uniform(0, 180))).round().astype(np.int32)
    weight = cv2.fillConvexPoly(np.zeros_like(outline.cover), corners, 1) * outline.cover * np.float32(1 / 255)
    rows, columns = (slice(side // 4, side - side // 4) for side in donor.cover.shape)
    surface = cv2.resize(donor.pixels[rows, columns], (width, height))
    image[outline.window] = cv2.blendLinear(surface, image[outline.window], weight, 1 - weight)


class Crops:
    """An endless, seeded supply of training crops."""

    def __init__(self, scenes: list[Scene], crop_px: int, pasted_objects: int, seed: int) -> None:
        self.scenes, self.size, self.pasted_objects, self.seed = scenes, (crop_px, crop_px), pasted_objects, seed
        free = [cutout for scene in scenes for cutout in scene.free_objects()]
        self.stock = [[c for c in free if c.label == label] for label in sorted({c.label for c in free})]
        # Rare classes are pasted more often than they occur, but not so often that their few objects are memorised.
        weights = np.sqrt([len(cutouts) for cutouts in self.stock])
        self.class_odds = weights / weights.sum()

    def __getitem__(self, index: int) -> Scene:
        rng = np.random.default_rng([self.seed, index])
        canvas = self._cropped(self.scenes[rng.integers(len(self.scenes))], rng)
        for _ in range(rng.integers(self.pasted_objects + 1) if self.stock else 0):
            scatter(canvas, self._cutout(rng), rng)
        outlines = [o for o in canvas.visible() if np.count_nonzero(o.cover > 127) >= MIN_VISIBLE_PX]
        for outline in outlines:
            if self.stock and rng.random() < RELABELLED_SHARE:
                _relabel(canvas.image, outline, self._cutout(rng), rng)
        gains = 1.25 ** rng.uniform(-1, 1) * rng.uniform(0.94, 1.06, 3)
        image = cv2.transform(canvas.image, np.column_stack([np.diag(gains), np.full(3, rng.uniform(-10, 10))]))
        return Scene(image, outlines)

    def _cutout(self, rng: np.random.Generator) -> Cutout:
        cutouts = self.stock[rng.choice(len(self.stock), p=self.class_odds)]
        cutout = cutouts[rng.integers(len(cutouts))]
        cutout = _hinged(cutout, rng) if rng.random() < HINGED_SHARE else cutout
        return _recoloured(cutout, rng) if rng.random() < 0.5 else cutout

    def _cropped(self, scene: Scene, rng: np.random.Generator) -> Canvas:
        scale, frame = 1.25 ** rng.uniform(-1, 1), np.array(size_of(scene.image))
        centre = rng.uniform(0, frame)
        if scene.objects and rng.random() < 0.7:
            centre = scene.objects[rng.integers(len(scene.objects))].centre + rng.normal(0, self.size[0] / 6, 2)
        half = np.minimum(self.size[0] / scale, frame) / 2
        centre = np.clip(centre, half, frame - half)
        pose = turn(90 * int(rng.integers(4))) @ stretch(scale * rng.choice([-1, 1]), scale)
        matrix = shift(self.size[0] / 2, self.size[1] / 2) @ pose @ shift(*-centre)
        outlines = (outline.warped(matrix, self.size) for outline in scene.objects)
        image = cv2.warpAffine(scene.image, matrix[:2], self.size, borderValue=cv2.mean(scene.image[::16, ::16]))
        return Canvas(image, [outline for outline in outlines if outline])
