"""The height of any patch on the belt, from how far its texture slides between two frames."""

from collections import deque
from itertools import product

import cv2
import numpy as np

from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import CELL_MM, Patch, Window, rgb_to_belt
from hsirgb.rgb.compositor import rescale
from hsirgb.rgb.images import size_of

FRAMES_KEPT, FRAME_SPACING_MM = 16, 60.0
SHORTEST_BASE_MM, LONGEST_BASE_MM = 100.0, 260.0  # further apart, two frames show different sides of an object
MOST_CELLS = 600
MIN_LIKENESS = 0.55
RIM_MM = (4.0, 36.0)  # from a seam: nearer, the upper edge hides the lower; further, an object's own slope would count

Shot = tuple[float, np.ndarray]  # a belt position, and the frame taken there, at any size


class Relief:
    def __init__(self, calibration: Calibration, typical_mm: float, highest_mm: float) -> None:
        self.calibration, self.typical_mm, self.highest_mm = calibration, typical_mm, highest_mm
        self.shots: deque[Shot] = deque(maxlen=FRAMES_KEPT)

    def add(self, position_mm: float, image: np.ndarray) -> None:
        if not (self.shots and abs(position_mm - self.shots[-1][0]) < FRAME_SPACING_MM):
            self.shots.append((position_mm, image))

    def to_belt(self, shot: Shot, z_mm: float) -> np.ndarray:
        position_mm, image = shot
        to_frame = rescale(*np.divide(self.calibration.rgb_size, size_of(image)))
        return rgb_to_belt(self.calibration, position_mm, z_mm) @ to_frame

    def or_typical(self, z_mm: float | None) -> float:
        return self.typical_mm if z_mm is None else z_mm

    def step_mm(self, part: Patch, other: Patch, guess_mm: float | None) -> float | None:
        """The difference in height where two patches meet, or come nearest. The first may lie within the other."""
        window, rest = part.window.with_room_for(other.window), other.without([part])
        if not rest.area:
            return None
        heights_mm = []
        for side, facing in ((part, rest), (rest, part)):
            mask, apart_mm = side.mask_in(window), facing.distances_mm(window)
            depth_mm = apart_mm - apart_mm[mask].min()
            rim = Patch(window, mask & (apart_mm > RIM_MM[0]) & (depth_mm < RIM_MM[1]))
            if (z_mm := self.height_mm(rim, guess_mm)) is None:
                return None
            heights_mm.append(z_mm)
        return float(np.ptp(heights_mm))

    def height_mm(self, patch: Patch, guess_mm: float | None) -> float | None:
        """None if no two frames show it, or it is too plain or too shiny to be matched."""
        guess_mm = self.or_typical(guess_mm)
        inner = Patch(patch.window, cv2.erode(patch.mask.view(np.uint8), np.ones((3, 3))) > 0).trimmed()
        if not (inner.area and (pair := self._pair_showing(inner.window))):
            return None
        # Laid flat at the guessed height, the second frame shows what is higher as further on.
        base_cells, camera_mm = (pair[1][0] - pair[0][0]) / CELL_MM, self.calibration.rgb_height_mm
        least, most = base_cells * ((camera_mm - guess_mm) / (camera_mm - np.array([0, self.highest_mm])) - 1)
        slides = np.arange(int(least) - 2, int(most) + 3)
        margin, window = int(abs(slides).max()) + 1, inner.window
        wide = Window(window.i - margin, window.j, window.width + 2 * margin, window.height)
        before, after = (_texture(wide.project(shot[1], self.to_belt(shot, guess_mm))) for shot in pair)
        cells = np.flatnonzero(inner.mask_in(wide))[:: -(-inner.area // MOST_CELLS)]
        own, slid = before[cells], after[cells + slides[:, None]]
        likeness = slid @ own / (np.linalg.norm(slid, axis=1) * np.linalg.norm(own) + 1e-6)
        best = int(likeness.argmax())
        if not 0 < best < len(slides) - 1 or likeness[best] < MIN_LIKENESS:
            return None
        under, peak, over = likeness[best - 1 : best + 2]
        slide = slides[best] + (over - under) / (2 * (2 * peak - under - over))
        return max(float(camera_mm - (camera_mm - guess_mm) / (1 + slide / base_cells)), 0.0)

    def _pair_showing(self, window: Window) -> tuple[Shot, Shot] | None:
        """Far apart, and on either side of the camera."""
        (start_mm, end_mm), (tail_mm, lead_mm) = self.calibration.view_mm, window.u_mm[[0, -1]].tolist()
        showing = [shot for shot in self.shots if start_mm - tail_mm < shot[0] < end_mm - lead_mm]
        pairs = [(a, b) for a, b in product(showing, repeat=2) if SHORTEST_BASE_MM <= b[0] - a[0] <= LONGEST_BASE_MM]

        def merit(pair: tuple[Shot, Shot]) -> float:
            (first_mm, _), (second_mm, _) = pair
            return 4 * (second_mm - first_mm) - abs(first_mm + tail_mm + second_mm + lead_mm)

        return max(pairs, key=merit, default=None)


def _texture(image: np.ndarray) -> np.ndarray:
    """Slopes along the belt, in one row. Their roots keep a few glints from outvoting the print."""
    slopes = cv2.Sobel(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.CV_32F, 1, 0).ravel()
    return np.copysign(np.sqrt(abs(slopes)), slopes)
