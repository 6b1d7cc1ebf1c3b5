"""A belt's ledger as a stage, with the files that it keeps on the belt's own node."""

import logging
import time
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Self

from hsirgb.belt.encoders import BeltState
from hsirgb.errors import InputError, NotFoundError
from hsirgb.fusion.fuser import Decision
from hsirgb.picking.frames import RobotFrame
from hsirgb.picking.gallery import Gallery, target_origin
from hsirgb.picking.ledger import Ledger
from hsirgb.picking.targets import BeltStatus, Reviewed, Target
from hsirgb.site.artefacts import validating
from hsirgb.site.config import read_yaml
from hsirgb.site.folder import GALLERY, HISTORY, RECIPE, Site
from hsirgb.site.settings import Recipe, Settings

log = logging.getLogger(__name__)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


@dataclass(frozen=True)
class Papers:
    """What a served belt's ledger needs from the site."""

    run: str
    folder: Path
    frames: dict[str, RobotFrame]
    recipe_file: bytes | None  # as it was when the settings were read

    @classmethod
    def of(cls, site: Site, run: str) -> Self:
        frames = {robot.name: RobotFrame.load(site.frame_path(robot.name)) for robot in site.settings.plant.belt.robots}
        return cls(run, site.belt_folder.absolute(), frames, _content(site.belt_folder / RECIPE))


class Office(Ledger):
    def __init__(self, settings: Settings, papers: Papers | None = None) -> None:
        """Without `papers`, as in a replay, nothing is kept and time passes only with the belt."""
        if papers is None:
            super().__init__(settings)
            self.gallery = None
            return
        recipe = papers.folder / RECIPE
        if _content(recipe) not in (None, papers.recipe_file):  # an operator has changed it since
            with validating(recipe):
                settings = settings.model_copy(update={"recipe": Recipe.model_validate(read_yaml(recipe))})
        super().__init__(settings, papers.folder / HISTORY, papers.frames, recipe, time.time, papers.run)
        self.gallery = Gallery(papers.folder / GALLERY, settings.picking.review_megabytes)

    def advance_and_listen(self, state: BeltState, clock_s: float) -> list[str]:
        """Returns the robots that have fallen silent. One that has never called is not among them."""
        self.advance(state, clock_s)
        return [name for name, arm in self.arms.items() if arm.heard_s > -inf and self._is_silent(arm, state.time_s)]

    def receive(self, now: BeltState, clock_s: float, decisions: list[Decision], latch: BeltState) -> None:
        self.advance(now, clock_s)
        issued = self.offer(decisions, latch)
        if self.gallery:
            try:
                self.gallery.add((target_origin(number), decision) for number, decision in issued.items())
            except InputError as error:  # picking matters more than reviewing
                log.warning("%s", error)

    def glance(self) -> tuple[BeltStatus, list[Target]]:
        return self.status(), self.targets()

    def story(self, target_id: int) -> tuple[Target, Reviewed | None]:
        if (entry := self.history.entry(target_id)) is None:
            raise NotFoundError(f"there is no target {target_id}")
        return entry.target, self.gallery.of_target(target_id) if self.gallery else None

    def close(self) -> None:
        self.history.close()
        if self.gallery:
            self.gallery.db.close()
