"""Drawings of packaging, seen from above at one pixel to the mm."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from hsirgb.rgb.compositor import Cutout

Colour = tuple[float, float, float]  # BGR
Rng = np.random.Generator

BODY, LABEL, CAP = range(3)  # an object's parts, which can be of different materials
INKS = [(40, 40, 200), (170, 90, 20), (60, 150, 40), (30, 170, 240), (140, 50, 130), (30, 100, 235), (190, 160, 30)]
WHITE, SILVER, BLACK = (236, 238, 238), (200, 197, 192), (24, 23, 22)


@dataclass(frozen=True)
class Drawing:
    look: Cutout  # BGRA
    parts: Cutout  # a channel for each part, holding how brightly it reflects there


def mottle(shape: tuple[int, ...], grain_px: float, rng: Rng) -> np.ndarray:
    """Smooth noise with a spread of about 1."""
    coarse = rng.standard_normal((int(shape[0] / grain_px) + 2, int(shape[1] / grain_px) + 2), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


class Sheet:
    """A drawing in the making. `along` runs from 0 to 1 over its length, and `across` from -1 to 1."""

    def __init__(self, length_mm: float, width_mm: float, rng: Rng) -> None:
        self.rng, self.shape = rng, (int(width_mm) + 12, int(length_mm) + 12)
        rows, columns = np.indices(self.shape, np.float32)
        self.along = (columns - 6) / length_mm
        self.across = (rows - self.shape[0] / 2) / (width_mm / 2)
        self.colours = np.zeros((*self.shape, 4), np.float32)
        self.shade = np.ones(self.shape, np.float32)
        self.part = np.zeros(self.shape, int)
        self.inside = np.zeros(self.shape, bool)

    def ink(self) -> Colour:
        return INKS[self.rng.integers(len(INKS))]

    def between(self, start: float, end: float) -> np.ndarray:
        return (self.along >= start) & (self.along <= end)

    def body(self, where: np.ndarray, colour: Colour, opacity: float = 1.0) -> None:
        self.inside |= where
        self.colours[:] = (*colour, 255 * opacity)

    def paint(self, where: np.ndarray, colour: Colour, part: int = BODY) -> None:
        self.colours[where], self.part[where] = (*colour, 255), part

    def turned(self, stations: list[float], radii: list[float], colour: Colour, opacity: float = 1.0) -> None:
        """A body of revolution lying on its side, with a highlight along it."""
        radius = np.interp(self.along, stations, radii)
        self.body(self.between(0, 1) & (np.abs(self.across) < radius), colour, opacity)
        around = (self.across / radius).clip(-1, 1)
        self.shade *= 0.55 + 0.45 * np.sqrt(1 - around**2) + 0.3 * np.exp(-(((around + 0.35) / 0.12) ** 2))

    def rounded(self, power: float) -> np.ndarray:
        """1 on the edge of a rounded rectangle, and less within: an ellipse at a power of 2, squarer above it."""
        return (np.abs(2 * self.along - 1) ** power + np.abs(self.across) ** power) ** (1 / power)

    def print_on(self, where: np.ndarray, part: int) -> None:
        """A brand's colours: a ground, a swoosh, a badge and lines of small print."""
        rng = self.rng
        middle = self.along[where].mean()
        (ground, second) = (self.ink(), self.ink())
        self.paint(where, ground, part)
        self.paint(
            where & (np.abs(self.across - 0.5 * np.sin(7 * self.along + rng.uniform(0, 6))) < 0.22), second, part
        )
        aspect = self.shape[1] / self.shape[0] * 2
        self.paint(where & (np.hypot((self.along - middle) * aspect * 1.3, self.across) < 0.42), WHITE, part)
        words = (np.sin(self.across * 26) > 0.3) & (mottle(self.shape, 2.5, rng) > -0.4)
        self.paint(where & words & (np.hypot((self.along - middle) * aspect * 1.3, self.across) < 0.32), ground, part)

    def finish(self, crumple: float) -> Drawing:
        """Dent it, soil it, and trim it."""
        rng, (rows, columns) = self.rng, np.indices(self.shape, np.float32)
        creases = np.abs(mottle(self.shape, 22, rng)).clip(0, 1)
        shade = self.shade * (1 + crumple * (0.3 * creases - 0.2 + 0.05 * mottle(self.shape, 7, rng)))
        dirt = (mottle(self.shape, 16, rng) - 1.3).clip(0, 0.6)[..., None]
        colours = self.colours * (1 - dirt) + dirt * (50, 80, 110, 255)
        colours[..., :3] *= shade[..., None]
        colours[..., 3] += 250 * (np.abs(shade - 0.9) - 0.12).clip(0)  # clear plastic shows where it catches the light
        parts = np.eye(3)[self.part] * 170 * shade[..., None]
        dents = [place + 2.2 * crumple * mottle(self.shape, 30, rng) for place in (columns, rows)]
        cover, colours, parts = (
            cv2.remap(layer.clip(0, 255).astype(np.uint8), *dents, cv2.INTER_LINEAR, borderMode=border)
            for layer, border in (
                (self.inside * 255, cv2.BORDER_CONSTANT),
                (colours, cv2.BORDER_REPLICATE),
                (parts, cv2.BORDER_REPLICATE),
            )
        )
        return Drawing(Cutout(0, 0, 0, cover, colours), Cutout(0, 0, 0, cover, parts))


def drink_bottle(rng: Rng) -> Drawing:
    length = rng.uniform(170, 290)
    sheet = Sheet(length, length * rng.uniform(0.28, 0.35), rng)
    tint = [(235, 228, 220), (235, 200, 150), (120, 200, 110)][rng.choice(3, p=[0.6, 0.25, 0.15])]
    stations, radii = [0, 0.04, 0.2, 0.27, 0.34, 0.66, 0.78, 0.89, 1], [0.7, 1, 1, 0.9, 1, 1, 0.75, 0.36, 0.36]
    sheet.turned(stations, radii, tint, opacity=0.4)
    sheet.shade *= 1 + 0.14 * np.sin(sheet.along * 110) * sheet.between(0.05, 0.36)
    if rng.random() < 0.8:
        sheet.print_on(sheet.between(0.42, 0.62), LABEL)
    if rng.random() < 0.7:
        sheet.paint(sheet.between(0.92, 1.1), sheet.ink(), CAP)
    return sheet.finish(rng.uniform(0.6, 1.4))


def jug(rng: Rng) -> Drawing:
    length = rng.uniform(170, 250)
    sheet = Sheet(length, length * rng.uniform(0.42, 0.56), rng)
    colour = WHITE if rng.random() < 0.6 else tuple(0.7 * np.array(sheet.ink()) + 60)
    sheet.turned([0, 0.05, 0.62, 0.76, 0.88, 1], [0.8, 1, 1, 0.8, 0.28, 0.28], colour)
    sheet.inside &= np.hypot((sheet.along - 0.62) / 0.12, (sheet.across - 0.55) / 0.16) > 1  # the handle
    sheet.print_on(sheet.between(0.15, 0.44) & (np.abs(sheet.across) < 0.62), LABEL)
    sheet.paint(sheet.between(0.9, 1.1), sheet.ink(), CAP)
    return sheet.finish(rng.uniform(0.4, 1.0))


def can(rng: Rng) -> Drawing:
    sheet = Sheet(int(rng.choice([116, 168])), rng.uniform(64, 80), rng)
    sheet.turned([0, 0.05, 0.88, 0.96, 1], [0.78, 1, 1, 0.8, 0.84], SILVER)
    sheet.print_on(sheet.between(0.07, 0.88), BODY)
    sheet.shade **= 1.5
    return sheet.finish(rng.uniform(0.6, 1.8))


def carton(rng: Rng) -> Drawing:
    sheet = Sheet(rng.uniform(130, 220), rng.uniform(72, 110), rng)
    sheet.body(sheet.rounded(24) < 1, WHITE if rng.random() < 0.6 else (105, 150, 190))
    sheet.print_on(sheet.between(0.08, 0.66) & (sheet.across > -0.6), BODY)
    sheet.shade *= np.where(sheet.across < -0.6, 0.72, 1) * np.where(sheet.along > 0.78, 0.84, 1)  # side and gable
    sheet.shade *= np.where(sheet.between(0.95, 0.965), 0.6, 1)
    sheet.paint(
        np.hypot((sheet.along - 0.865) * sheet.shape[1], sheet.across * sheet.shape[0] / 2) < 11, sheet.ink(), CAP
    )
    return sheet.finish(rng.uniform(0.2, 0.7))


def _tray(rng: Rng, colour: Colour, opacity: float) -> Drawing:
    length = rng.uniform(120, 210)
    sheet = Sheet(length, length * rng.uniform(0.62, 0.8), rng)
    edge = sheet.rounded(7)
    sheet.body(edge < 1, colour, opacity)
    ribs = np.sin(np.arctan2(sheet.across, 2 * sheet.along - 1) * 44)
    floor = 0.95 + 0.08 * np.sign(np.sin(sheet.along * 50))
    sheet.shade *= np.select([edge > 0.89, edge > 0.68], [1.2, 0.76 + 0.12 * ribs + 0.12 * sheet.across], floor)
    return sheet.finish(rng.uniform(0.2, 0.6))


def tray(rng: Rng) -> Drawing:
    return _tray(rng, (225, 225, 220), float(rng.choice([0.5, 0.95])))


def black_tray(rng: Rng) -> Drawing:
    return _tray(rng, BLACK, 1.0)


def cup(rng: Rng) -> Drawing:
    length = rng.uniform(80, 125)
    sheet = Sheet(length, length * rng.uniform(0.8, 0.95), rng)
    sheet.turned([0, 0.9, 0.91, 1], [0.6, 0.9, 1, 1], WHITE)
    sheet.shade *= np.where(sheet.between(0.87, 0.91), 0.7, 1)
    if rng.random() < 0.7:
        sheet.print_on(sheet.between(0.25, 0.72), BODY)
    return sheet.finish(rng.uniform(0.2, 0.6))


def offcut(rng: Rng) -> Drawing:
    """A broken piece of something that is not packaging."""
    sheet = Sheet(rng.uniform(90, 170), rng.uniform(70, 110), rng)
    angles = np.linspace(0, 2 * np.pi, 5, endpoint=False) + rng.normal(0, 0.25, 5)
    sides = [(2 * sheet.along - 1) * np.cos(angle) + sheet.across * np.sin(angle) for angle in angles]
    edge = np.maximum(np.max(sides, axis=0) / 0.75, sheet.rounded(8))
    sheet.body(edge < 1, sheet.ink(), 0.85)
    sheet.shade *= np.where(edge > 0.92, 1.25, 0.9 + 0.1 * sheet.across)
    return sheet.finish(0.2)


Draw = Callable[[Rng], Drawing]
