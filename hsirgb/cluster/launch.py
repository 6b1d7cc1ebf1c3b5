"""What is to be served, in a form small enough to start the keeper again from."""

import hashlib
import secrets
from dataclasses import replace
from pathlib import Path

from pydantic import Field, NonNegativeInt, PositiveFloat

from hsirgb.commissioning.simulate import simulated_belt
from hsirgb.errors import InputError
from hsirgb.site.artefacts import Strict
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture
from hsirgb.sources.events import Source
from hsirgb.sources.live import LiveSource

EVERY_BELT = "*"


class Launch(Strict):
    site: Path
    overrides: list[str] = []
    captures: dict[str, Path] = {}  # by belt, played in place of its sensors
    simulate: bool = False  # the drawn belt, in place of the sensors of every belt that has no capture
    seconds: PositiveFloat | None = None  # of the drawn belt
    seed: NonNegativeInt = 1000
    run: str = Field(default_factory=lambda: secrets.token_hex(8))

    @property
    def namespace(self) -> str:
        return f"hsirgb-{hashlib.sha256(bytes(self.site)).hexdigest()[:12]}"

    def belts(self) -> dict[str, Site]:
        belts = Site.open_belts(self.site, self.overrides)
        for name in self.captures.keys() - {EVERY_BELT, *belts}:
            raise InputError(f"{self.site} has no belt {name} to play a capture on; it has {', '.join(belts)}")
        return belts

    def sources(self, belts: dict[str, Site]) -> dict[str, Source]:
        return {name: self._source(name, site, number) for number, (name, site) in enumerate(belts.items())}

    def _source(self, name: str, site: Site, number: int) -> Source:
        if folder := self.captures.get(name, self.captures.get(EVERY_BELT)):
            return Capture.of_cameras(folder, site.settings.fusion.sensors)
        if self.simulate:
            return replace(simulated_belt(site.settings, "waste", seed=self.seed + number), duration_s=self.seconds)
        return LiveSource.of(site)
