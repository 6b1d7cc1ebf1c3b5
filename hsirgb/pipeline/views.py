"""Pictures of the belt for the console. All are seen from above, with the belt running to the right."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from hsirgb.fusion.fuser import MIN_STEADINESS, Decision, Fuser
from hsirgb.fusion.judge import Verdict
from hsirgb.fusion.tracks import Track
from hsirgb.hsi.model import BACKGROUND, FIRST_MATERIAL, LABEL
from hsirgb.hsi.queue import Strip
from hsirgb.registration.patches import CELL_MM, Patch, Window
from hsirgb.rgb.compositor import rescale
from hsirgb.rgb.images import data_url, size_of
from hsirgb.rgb.pictures import label_colours

PHOTO_PX, PHOTO_MARGIN_MM = 224, 20.0
VIEW_ZOOM = 1.5
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 82)
GUESSES_AT_ONCE = 4


@dataclass(frozen=True)
class Outlined:
    points_mm: list[list[float]]  # in the cell frame
    verdict: Verdict | None  # None until it has been looked at
    decided: bool


@dataclass(frozen=True)
class BeltView:
    position_mm: float
    box_mm: tuple[float, float, float, float]  # the pictures' least x and y, and their length and width
    rgb: str | None  # data URLs
    hsi: str | None
    objects: list[Outlined]


class Painter:
    def __init__(self, fuser: Fuser) -> None:
        self.fuser = fuser
        self.colours = label_colours(FIRST_MATERIAL, len(fuser.judge.hsi_classes))
        self._guesses: WeakKeyDictionary[Track, Verdict | None] = WeakKeyDictionary()

    def view(self, position_mm: float, image: np.ndarray | None, strip: Strip | None) -> BeltView:
        """What both cameras saw at one step, with a first guess at each object that is still undecided."""
        fuser, window = self.fuser, self.fuser.in_view(position_mm)
        tracks = [track for track in fuser.tracker.tracks if fuser.tracker.steadiness(track) >= MIN_STEADINESS]
        for track in [track for track in tracks if not self._guesses.get(track)][:GUESSES_AT_ONCE]:
            self._guesses[track] = fuser.guess(track)
        patches = [(track.views[-1].patch, self._guesses.get(track), False) for track in tracks]
        patches += [(patch, verdict, True) for patch, verdict in fuser.recent if patch.window.shared_with(window)]
        z_mm = fuser.tracker.typical_z_mm
        rgb = None if image is None else self._flat(image, position_mm, z_mm, window, VIEW_ZOOM)
        corner_mm = (window.i - 0.5) * CELL_MM + position_mm, (window.j - 0.5) * CELL_MM
        return BeltView(
            position_mm,
            (*corner_mm, window.width * CELL_MM, window.height * CELL_MM),
            None if rgb is None else data_url(_encoded(rgb, ".jpg"), "jpeg"),
            data_url(_encoded(self._materials(window, strip, z_mm), ".png"), "png") if strip else None,
            [Outlined(_edge_mm(patch, position_mm), verdict, decided) for patch, verdict, decided in patches],
        )

    def photo(self, decision: Decision) -> bytes:
        """From the frame that had it nearest the middle, with everything else dimmed."""
        window, u_mm = _square_around(decision.outline), decision.grasp.u_mm
        position_mm, image = min(self.fuser.relief.shots, key=lambda shot: abs(shot[0] + u_mm), default=(np.inf, None))
        if image is None or abs(position_mm + u_mm) > self.fuser.calibration.view_mm[1]:
            return b""
        picture = self._flat(image, position_mm, decision.z_mm or 0.0, window, PHOTO_PX / window.width)
        shade = cv2.blur(np.where(decision.outline.mask_in(window), 255, 140).astype(np.uint8), (3, 3))
        shade = cv2.cvtColor(cv2.resize(shade, size_of(picture)), cv2.COLOR_GRAY2BGR)
        return _encoded(cv2.multiply(picture, shade, scale=1 / 255), ".jpg")

    def hsi_map(self, decision: Decision) -> bytes:
        if decision.strip is None or decision.evidence.hsi is None:
            return b""
        return _encoded(self._materials(_square_around(decision.outline), decision.strip, decision.z_mm, True), ".png")

    def _materials(self, window: Window, strip: Strip, z_mm: float | None, cropped: bool = False) -> np.ndarray:
        labels = self.fuser.seams.pixels(window, strip, z_mm)[..., LABEL]
        # Beyond an object's own rows, nothing is amiss.
        return self.colours.take(np.maximum(labels, BACKGROUND) if cropped else labels, axis=0)

    def _flat(self, image: np.ndarray, position_mm: float, z_mm: float, window: Window, zoom: float) -> np.ndarray:
        matrix = rescale(zoom, zoom) @ window.from_belt @ self.fuser.relief.to_belt((position_mm, image), z_mm)
        return cv2.warpPerspective(image, matrix, (round(window.width * zoom), round(window.height * zoom)))


def _square_around(patch: Patch) -> Window:
    window = patch.window.grown(PHOTO_MARGIN_MM)
    side = max(window.width, window.height)
    return Window(window.i - (side - window.width) // 2, window.j - (side - window.height) // 2, side, side)


def _encoded(picture: np.ndarray, suffix: str) -> bytes:
    """A window's rows go to the belt's left, which is up on a screen."""
    return cv2.imencode(suffix, picture[::-1], JPEG if suffix == ".jpg" else ())[1].tobytes()


def _edge_mm(patch: Patch, position_mm: float) -> list[list[float]]:
    contours = cv2.findContours(patch.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    points = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 0.8, True)[:, 0]
    return ((points + (patch.window.i, patch.window.j)) * CELL_MM + (position_mm, 0)).round(1).tolist()
