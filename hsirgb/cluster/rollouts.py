"""Which release a served plant runs, and which it ran before. It is kept on disk, so it outlasts the keeper."""

from dataclasses import replace

from hsirgb.errors import ConflictError, InputError
from hsirgb.pipeline.cell import Cell
from hsirgb.site.artefacts import Strict, validating, write_file
from hsirgb.site.folder import Site
from hsirgb.site.releases import RELEASES_KEPT, Releases


class State(Strict):
    run: str
    lineage: list[int]  # the live release is the last
    replicas: int
    started_at: dict[str, float] = {}  # by belt, so that a recording never plays twice, whichever actors are lost


class Rollouts:
    def __init__(self, belts: dict[str, Site], run: str) -> None:
        self.belts, site = belts, next(iter(belts.values()))
        self.releases = Releases(site.root)
        self._path = self.releases.shelf / "live.json"
        self._cells: dict[int, dict[str, Cell]] = {}
        self.state = State(run="", lineage=[], replicas=1)
        if self._path.exists():
            with validating(self._path):
                self.state = State.model_validate_json(self._path.read_bytes())
        if self.state.run != run:
            self.state = State(run=run, lineage=self.state.lineage, replicas=site.settings.cluster.detector_replicas)
            self.roll_out()

    @property
    def live(self) -> int:
        return self.state.lineage[-1]

    def cells(self, release: int) -> dict[str, Cell]:
        if release not in self._cells:
            folder = self.releases.folder(release)
            self._cells[release] = {name: Cell.load(replace(site, release=folder)) for name, site in self.belts.items()}
        return self._cells[release]

    def keep_loaded(self, releases: set[int]) -> None:
        self._cells = {number: cells for number, cells in self._cells.items() if number in releases}

    def roll_out(self) -> None:
        try:
            for site in self.belts.values():
                Cell.load(site)
        except InputError as error:
            raise ConflictError(f"nothing was changed: {error}") from None
        number = self.releases.keep_current(self.state.lineage)
        self.change(lineage=[*(old for old in self.state.lineage if old != number), number][-RELEASES_KEPT:])

    def roll_back(self) -> None:
        earlier = [number for number in self.state.lineage[:-1] if self.releases.folder(number).is_dir()]
        if not earlier:
            raise ConflictError("there is no earlier release to go back to")
        try:
            self.cells(earlier[-1])
        except InputError as error:
            raise ConflictError(f"release {earlier[-1]} does not suit the plant as it is now: {error}") from None
        self.releases.restore(earlier[-1], self.state.lineage)
        self.change(lineage=earlier)

    def change(self, **fields: object) -> None:
        state = self.state.model_copy(update=fields)
        write_file(self._path, state.model_dump_json())
        self.state = state
