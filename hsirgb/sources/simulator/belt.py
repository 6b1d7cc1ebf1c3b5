"""The simulated belt as a source: its motion, its encoders, and what its two cameras see."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import cv2
import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.hsi.references import References
from hsirgb.rgb.compositor import Canvas, Cutout, shift, stretch, turn
from hsirgb.site.plant import Belt, Encoder
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady
from hsirgb.sources.simulator.drawing import mottle
from hsirgb.sources.simulator.spectra import BELT_REFLECTANCE, WAVELENGTHS_NM
from hsirgb.sources.simulator.world import Item, MarkerBoard, Waste

FRAME_SIZE = (960, 816)
ENCODER_HZ, SAMPLES_AT_ONCE = 100, 10
NOISE_COUNTS = 5.0
FULL_SHADE = 170  # the value in a drawing's parts at which a spectrum has its stated level
TEXTURE_MM = 2048


@dataclass(frozen=True)
class SimulatedBelt:
    belt: Belt
    scene: Waste | MarkerBoard
    duration_s: float | None = None
    speeds: tuple[tuple[float, float], ...] = ((0.0, 400.0),)  # from this time in s, this speed in mm/s
    rgb_turn_deg: float = -89.0
    rgb_mirrored: bool = False
    hsi_mirrored: bool = False
    name: str = "the simulated belt"
    live = False

    @property
    def class_names(self) -> list[str]:
        return []

    def travel_mm(self, times_s: np.ndarray | float) -> np.ndarray:
        starts, speeds = np.array(self.speeds).T
        return (np.asarray(times_s)[..., None] - starts).clip(0, np.diff(starts, append=np.inf)) @ speeds

    def counts(self, times_s: np.ndarray | float, encoder: Encoder) -> np.ndarray:
        """Each encoder starts a metre or so before it wraps."""
        return np.round((self.travel_mm(times_s) - 1234.5) * encoder.counts_per_mm).astype(np.int64) % encoder.modulus

    def events(self, batch_lines: int) -> Iterator[Event]:
        streams: list[Iterator[Event]] = [self._encoder(), self._batches(batch_lines), self._frames()]
        merged = heapq.merge(*streams, key=lambda event: event.time_s)
        return itertools.takewhile(lambda event: event.time_s <= (self.duration_s or np.inf), merged)

    def _encoder(self) -> Iterator[Event]:
        for last in itertools.count(0, SAMPLES_AT_ONCE):
            times_s = np.arange(max(last - SAMPLES_AT_ONCE + 1, 0), last + 1) / ENCODER_HZ
            yield EncoderSamples(times_s, self.counts(times_s, self.belt.encoder))

    def _batches(self, lines: int) -> Iterator[Event]:
        for first in itertools.count(0, lines):
            times_s = np.array([first, first + lines - 1]) / self.belt.hsi_camera.lines_per_s
            yield LinesReady(
                BatchStamps(
                    first, lines, *times_s.tolist(), *self.counts(times_s, self.belt.hsi_camera.encoder).tolist()
                )
            )

    def _frames(self) -> Iterator[Event]:
        for number in itertools.count():
            time_s = round(0.02 + number / self.belt.rgb_camera.frames_per_s, 5)
            count = int(self.counts(time_s, self.belt.encoder))
            yield Frame(f"simulated frame {number}", time_s, count, partial(self.photograph, time_s))

    @property
    def lens(self) -> np.ndarray:
        """From the cell frame, on the belt's surface, to the RGB frame's pixels."""
        px_per_mm = FRAME_SIZE[1] / self.belt.rgb_camera.view_length_mm
        lens = stretch(-px_per_mm if self.rgb_mirrored else px_per_mm, -px_per_mm) @ turn(self.rgb_turn_deg)
        return shift(*(np.array(FRAME_SIZE) - 1) / 2) @ lens

    def photograph(self, time_s: float) -> np.ndarray:
        return cv2.multiply(self.frame_canvas(time_s)[0].image, _lighting(), scale=1 / 200)

    def frame_canvas(self, time_s: float) -> tuple[Canvas, list[Item]]:
        """The RGB frame before lighting, and the items that its layers' labels stand for."""
        camera, travel_mm = self.belt.rgb_camera, float(self.travel_mm(time_s))
        lens = self.lens
        rubber = (lens @ shift(travel_mm % TEXTURE_MM, -TEXTURE_MM / 4))[:2]
        canvas = Canvas(
            cv2.warpAffine(_rubber(), rubber, FRAME_SIZE, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)
        )
        items = self.scene.items(-travel_mm - camera.view_length_mm / 2, -travel_mm + camera.view_length_mm / 2)
        for number, item in enumerate(items):
            nearer = camera.height_mm / (camera.height_mm - item.z_mm)
            if seen := item.picture.look.warped(
                lens @ stretch(nearer, nearer) @ shift(travel_mm, 0) @ item.to_belt, FRAME_SIZE
            ):
                canvas.paste(replace(seen, label=number))
        return canvas, items

    def references(self, saturation: float) -> References:
        white, dark = _sensor(self.belt.hsi_camera.columns)
        return References.measured(WAVELENGTHS_NM, white, dark, saturation)

    def scanned(self, stamps: BatchStamps) -> Iterator[tuple[Item, np.ndarray, Cutout]]:
        """Each item under a batch, the lines that cross it, and its parts as those lines see them."""
        camera, travel_mm = self.belt.hsi_camera, self.travel_mm(stamps.times_s)
        u_mm = -camera.upstream_mm - travel_mm
        px_per_mm = camera.columns / (1.08 * self.belt.width_mm) * (-1 if self.hsi_mirrored else 1)
        rows_per_mm = 4  # finely drawn once, so that lines at any speed can be picked from it
        rows = np.round((u_mm - u_mm.min()) * rows_per_mm).astype(int)
        for item in self.scene.items(u_mm.min(), u_mm.max()):
            nearer = camera.height_mm / (camera.height_mm - item.z_mm)
            to_scan = np.array(
                [
                    [0, px_per_mm * nearer, (camera.columns - 1) / 2],
                    [rows_per_mm, 0, -rows_per_mm * u_mm.min()],
                    [0, 0, 1],
                ]
            )
            if seen := item.picture.parts.warped(to_scan @ item.to_belt, (camera.columns, rows.max() + 1)):
                lines = np.flatnonzero((rows >= seen.top) & (rows < seen.top + len(seen.cover)))
                assert seen.pixels is not None
                picked = rows[lines] - seen.top
                yield item, lines, Cutout(0, seen.left, 0, seen.cover[picked], seen.pixels[picked])

    def lines(self, stamps: BatchStamps) -> np.ndarray:
        white, dark = _sensor(self.belt.hsi_camera.columns)
        cube = np.empty((stamps.lines, *white.shape), np.float32)
        cube[:] = BELT_REFLECTANCE[:, None]
        for item, lines, seen in self.scanned(stamps):
            assert seen.pixels is not None
            columns, cover = seen.window[1], seen.cover[:, None] / np.float32(255)
            own = item.spectra.T / FULL_SHADE @ seen.pixels.transpose(0, 2, 1)
            cube[lines, :, columns] += cover * (own - cube[lines, :, columns])
        cube *= white - dark
        cube += dark
        noise = _noise(white.shape)
        for line, pick in zip(
            cube, np.random.default_rng(stamps.first_line).integers(white.size, size=len(cube)), strict=True
        ):
            line += noise[pick : pick + white.size].reshape(white.shape)
        return cube.clip(0, self.belt.hsi_camera.saturation_count, out=cube).astype(np.uint16)


@lru_cache(maxsize=2)
def _sensor(columns: int) -> tuple[np.ndarray, np.ndarray]:
    """White and dark counts: a lamp's spectrum, vignetting, each element's own gain, and a few dead ones."""
    rng, shape = np.random.default_rng(1), (len(WAVELENGTHS_NM), columns)
    lamp = np.exp(-(((WAVELENGTHS_NM - 1300) / 520) ** 2))[:, None] * (1 - 0.25 * np.linspace(-1, 1, columns) ** 2)
    dark = rng.normal(200, 12, shape)
    white = dark + 3200 * lamp * rng.normal(1, 0.02, shape) * (rng.random(shape) > 3e-4)
    return white.astype(np.float32), dark.astype(np.float32)


@lru_cache(maxsize=2)
def _noise(shape: tuple[int, int]) -> np.ndarray:
    return NOISE_COUNTS * np.random.default_rng(2).standard_normal(2 * shape[0] * shape[1], np.float32)


@lru_cache(maxsize=1)
def _rubber() -> np.ndarray:
    """Worn belt: streaks along it, stains and grain. Its second half mirrors the first, so it joins up."""
    rng, shape = np.random.default_rng(3), (TEXTURE_MM // 2, TEXTURE_MM // 2)
    streaks = cv2.resize(mottle((shape[0], 8), 9, rng), shape[::-1], interpolation=cv2.INTER_CUBIC)
    grey = 58 + 3.5 * streaks + 3 * mottle(shape, 90, rng) + 2 * mottle(shape, 1.5, rng)
    half = (grey[..., None] * (1.0, 1.02, 0.96)).astype(np.uint8)
    return np.hstack([half, half[:, ::-1]])


@lru_cache(maxsize=1)
def _lighting() -> np.ndarray:
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in FRAME_SIZE))
    return cv2.cvtColor((205 - 22 * (x**2 + y**2)).astype(np.uint8), cv2.COLOR_GRAY2BGR)
