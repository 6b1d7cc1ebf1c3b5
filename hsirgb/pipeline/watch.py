"""Watching one belt for what should raise an alarm. Its time is the source's, so a replay raises the same ones."""

import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from hsirgb.fusion.fuser import Decision
from hsirgb.hsi.model import reflectance_of
from hsirgb.hsi.stored_references import references_taken_at
from hsirgb.pipeline.alarms import alarm
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.health import Alarm, RunReport
from hsirgb.site.settings import UNKNOWN
from hsirgb.sources.events import Sensor, Source
from hsirgb.sources.live import LiveSource, sensors_of

LAMP_WINDOW_S, LOAD_WINDOW_S = 20.0, 10.0
OFFSETS_KEPT, FEWEST_OFFSETS = 25, 12
VERDICTS_KEPT, FEWEST_VERDICTS = 100, 40
DISAGREEMENTS = 3  # within the load window
CLEARS_AT = 0.7  # of its limit, so that an alarm does not flicker while its measure hovers there


class Watch:
    def __init__(self, cell: Cell, source: Source) -> None:
        self.cell, self.source, self.limits = cell, source, cell.settings.watch
        self.troubles: dict[Sensor, str] = {}
        self._heard_s: dict[Sensor, float] = {}
        self._held: dict[str, tuple[str, float]] = {}  # an alarm's detail, and until when it stands
        self._levels: deque[tuple[float, float]] = deque(maxlen=1000)
        self._offsets_mm: deque[tuple[float, float]] = deque(maxlen=OFFSETS_KEPT)
        self._unknown: deque[bool] = deque(maxlen=VERDICTS_KEPT)
        self._unfit: deque[bool] = deque(maxlen=VERDICTS_KEPT)
        self._loads: deque[tuple[float, np.ndarray]] = deque()
        self._since: dict[str, float] = {}

    def heard(self, sensor: Sensor, now_s: float) -> None:
        self._heard_s[sensor] = now_s

    def hold(self, name: str, detail: str, until_s: float) -> None:
        self._held[name] = (detail, until_s)

    def saw_belt(self, brightness: int, now_s: float) -> None:
        self._levels.append((now_s, reflectance_of(brightness)))

    def decided(self, decisions: Sequence[Decision]) -> None:
        self._offsets_mm.extend(decision.offset_mm for decision in decisions if decision.offset_mm)
        self._unknown.extend(d.verdict.material == UNKNOWN for d in decisions)
        self._unfit.extend(d.evidence.hsi.misfit > 0 for d in decisions if d.evidence.hsi)

    def alarms(self, now_s: float, report: RunReport, down: list[str]) -> list[Alarm]:
        found = {f"{sensor}_silent": self._silence(sensor, now_s) for sensor in self._sensors()}
        found |= {name: detail for name, (detail, until_s) in self._held.items() if now_s < until_s}
        found |= self._load(now_s, report) | {
            "stage_down": f"It is waiting for: {', '.join(down)}." if down else None,
            "white_old": self._white(),
            "lamp_fading": self._lamp(now_s),
            "registration_drift": self._drift(),
            "spectra_unfit": self._too_many("spectra_unfit", self._unfit, self.limits.unfit_share),
            "unknown_rising": self._unknowns(),
        }
        self._since = {name: self._since.get(name, time.time()) for name, detail in found.items() if detail}
        return [alarm(name, found[name] or "", since) for name, since in self._since.items()]

    def _is_over(self, name: str, measure: float, limit: float) -> bool:
        return measure > limit * (CLEARS_AT if name in self._since else 1)

    def _sensors(self) -> list[Sensor]:
        cell = self.cell
        return sensors_of("hsi" if not cell.detector else "both" if cell.judge.hsi_classes else "rgb")

    def _silence(self, sensor: Sensor, now_s: float) -> str | None:
        settings = self.cell.settings
        batch_s = settings.hsi.batch_lines / settings.plant.belt.hsi_camera.lines_per_s if sensor == "hsi" else 0
        never = self.source.live and sensor not in self._heard_s
        silent_s = np.inf if never else now_s - self._heard_s.setdefault(sensor, now_s)
        if silent_s <= self.limits.silence_s + batch_s:
            return None
        cause = f" Cause: {self.troubles[sensor]}." if sensor in self.troubles else ""
        return ("Nothing has come yet." if never else f"Nothing has come for {silent_s:.0f} s.") + cause

    def _load(self, now_s: float, report: RunReport) -> dict[str, str | None]:
        frames, lines = report.frames, report.lines
        totals = np.array([frames.dropped, frames.read, lines.dropped, lines.read, report.encoder_disagreements])
        self._loads.append((now_s, totals))
        while abs(now_s - self._loads[0][0]) > LOAD_WINDOW_S:
            self._loads.popleft()
        recent = totals - self._loads[0][1]
        shares = recent[[0, 2]] / np.maximum(recent[[1, 3]], 1)
        has_settled = now_s - self._loads[0][0] > LOAD_WINDOW_S / 2
        overloaded = has_settled and self._is_over("overload", shares.max(), self.limits.dropped_share)
        return {
            "overload": f"It drops {shares[0]:.0%} of frames and {shares[1]:.0%} of lines." if overloaded else None,
            "encoders_disagree": "They tell different travel." if recent[4] >= DISAGREEMENTS else None,
        }

    def _white(self) -> str | None:
        if not isinstance(self.source, LiveSource) or not self.cell.hsi:
            return None
        hours = (time.time() - (references_taken_at(self.source.folder) or np.inf)) / 3600
        return f"It was taken {hours:.0f} hours ago." if hours > self.limits.white_hours else None

    def _lamp(self, now_s: float) -> str | None:
        model = self.cell.hsi
        if not model or not model.measures_belt or not self._levels or now_s - self._levels[0][0] < LAMP_WINDOW_S / 2:
            return None
        recent = [level for time_s, level in self._levels if now_s - time_s < LAMP_WINDOW_S]
        share = np.median(recent) / model.folded.belt.mean() if recent else 1.0
        is_dim = self._is_over("lamp_fading", 1 - share, 1 - self.limits.lamp_share)
        return f"The bare belt is {share:.0%} as bright as in training." if is_dim else None

    def _drift(self) -> str | None:
        if len(self._offsets_mm) < FEWEST_OFFSETS:
            return None
        along_mm, across_mm = np.abs(np.median(self._offsets_mm, axis=0))
        if not self._is_over("registration_drift", np.hypot(along_mm, across_mm), self.limits.drift_mm):
            return None
        return f"The two cameras' outlines lie {along_mm:.0f} mm apart along the belt, and {across_mm:.0f} mm across."

    def _unknowns(self) -> str | None:
        # With one camera, what it cannot name is UNKNOWN as a matter of course.
        if not self.cell.judge.model:
            return None
        return self._too_many("unknown_rising", self._unknown, self.limits.unknown_share)

    def _too_many(self, name: str, objects: deque[bool], limit: float) -> str | None:
        if len(objects) < FEWEST_VERDICTS:
            return None
        share = float(np.mean(objects))
        return f"{share:.0%} of the last {len(objects)} objects." if self._is_over(name, share, limit) else None
