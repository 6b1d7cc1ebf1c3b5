"""The keeper of a served plant. It makes every actor that is missing, and moves the belts from release to release.

It is the only actor that reads the site's models, and sends them on. No target passes through it, so the belts sort
on while it is itself being started again.
"""

import logging
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import ray

from hsirgb.cluster.actors import RayCalls, actor_names, create_actor, kill_actor
from hsirgb.cluster.launch import Launch
from hsirgb.cluster.placement import belt_options, detector_options, this_node
from hsirgb.cluster.rollouts import Rollouts
from hsirgb.errors import InputError
from hsirgb.pipeline.alarms import changes
from hsirgb.pipeline.calls import Call, Link
from hsirgb.pipeline.flow import stage_name, stage_roles
from hsirgb.pipeline.health import Health, Models
from hsirgb.pipeline.office import Office, Papers
from hsirgb.pipeline.replica import Replica, replica_names
from hsirgb.pipeline.runner import BeltRunner, Orders

KEEPER = "keeper"
ROUND_S = 0.25

log = logging.getLogger(__name__)


@dataclass
class Ward:
    """An actor that the keeper itself starts, and asks after once a round."""

    link: Link
    asked: Call | None = None
    answer: Any = None
    answered: bool = False  # and has not been lost since

    def ask(self, *message: Any) -> None:
        if self.asked and self.asked.ready():
            asked, self.asked = self.asked, None
            self.answered = asked.succeeded()
            self.answer = asked.value if self.answered else self.answer
        if self.link.is_up() and not self.asked:
            self.asked = self.link.submit(*message)


@dataclass
class Keeper:
    launch: Launch
    _go: bool = False
    _stop: bool = False
    _wards: dict[str, Ward] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.belts = self.launch.belts()
        self.sources = self.launch.sources(self.belts)
        self.papers = {name: Papers.of(site, self.launch.run) for name, site in self.belts.items()}
        self.rollouts = Rollouts(self.belts, self.launch.run)
        self.calls = RayCalls(self.launch.namespace)
        self._healths = {name: Health() for name in self.belts}
        self._models: dict[tuple[int, str], str] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._keep, daemon=True).start()

    def call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            return attrgetter(method)(self)(*arguments)

    def go(self, run: str) -> bool:
        """The API of that run is up. False if this keeper is another run's."""
        self._go = self._go or run == self.launch.run
        return run == self.launch.run

    def stop(self) -> None:
        self._stop = True

    def healths(self) -> dict[str, Health]:
        return self._healths

    def models(self) -> Models:
        return Models(
            release=self.rollouts.live,
            earlier=self.rollouts.state.lineage[-2::-1],
            belts={name: health.release for name, health in self._healths.items()},
            replicas=self.rollouts.state.replicas,
            ready_replicas=[
                name for name, ward in self._wards.items() if name.startswith("detector") and ward.answered
            ],
        )

    def roll_out(self) -> Models:
        self.rollouts.roll_out()
        return self.models()

    def roll_back(self) -> Models:
        self.rollouts.roll_back()
        return self.models()

    def scale(self, replicas: int) -> Models:
        self.rollouts.change(replicas=replicas)
        return self.models()

    def _keep(self) -> None:
        while True:
            try:
                with self._lock:
                    self._round()
            except Exception:
                log.exception("the keeper's round failed, and will be tried again")
            time.sleep(ROUND_S)

    def _round(self) -> None:
        live = self.rollouts.live
        in_use = {(live, name) for name in self.belts}
        in_use |= {(health.release, name) for name, health in self._healths.items() if health.release}
        self.rollouts.keep_loaded({release for release, _ in in_use})
        self._models = {use: self._models.get(use) or self._model_of(*use) for use in in_use}
        pools = defaultdict(list)
        for (release, name), model in sorted(self._models.items()):
            pools[model].append(self.rollouts.cells(release)[name])
        pools.pop("", None)

        wanted = {
            stage_name(name, role): belt_options(site.settings.plant.belt)
            for name, site in self.belts.items()
            for role in ("conductor", "ledger", *stage_roles(self.rollouts.cells(live)[name]))
        }
        recipes = {}
        for model, cells in pools.items():
            sizes = sorted({cell.calibration.rgb_size for cell in cells})
            for name in replica_names(model, self.rollouts.state.replicas):
                recipes[name] = (Replica, cells[0].detector, cells[0].settings, sizes)
        present = actor_names(self.launch.namespace) - {KEEPER}
        for name in recipes.keys() - present:
            wanted[name] = detector_options(next(iter(self.belts.values())).settings, int(name.rpartition("/")[2]))
        for name in sorted(wanted.keys() - present, key=lambda name: name not in recipes):  # the slowest first
            create_actor(self.launch.namespace, name, **wanted[name])
        for name, recipe in recipes.items():
            self._ward(name, name in present, *recipe).ask("ping")
        for name in self.belts:
            self._attend(name, present)
        # Until every belt has spoken, a replica that nobody seems to want may be serving an earlier release.
        if all(health.release for health in self._healths.values()):
            for name in present - wanted.keys() - recipes.keys():
                self._wards.pop(name, None)
                kill_actor(self.launch.namespace, name)

    def _model_of(self, release: int, belt: str) -> str:
        detector = self.rollouts.cells(release)[belt].detector
        return detector.fingerprint()[:8] if detector else ""

    def _ward(self, name: str, is_old: bool, *recipe: Any) -> Ward:
        if name not in self._wards:
            # One that an earlier keeper left is taken to work, so that this one's start costs no belt its replicas.
            self._wards[name] = Ward(Link(self.calls, name, True), answered=is_old)
            if is_old:
                self._wards[name].link.adopt()
        self._wards[name].link.recipe = recipe
        return self._wards[name]

    def _ready_replicas(self, release: int, belt: str) -> list[str]:
        names = replica_names(self._models[release, belt], self.rollouts.state.replicas)
        return [name for name in names if name in self._wards and self._wards[name].answered]

    def _attend(self, belt: str, present: set[str]) -> None:
        live, before = self.rollouts.live, self._healths[belt]
        cell, name = self.rollouts.cells(live)[belt].without_weights(), stage_name(belt, "conductor")
        ledger = (Office, cell.settings, self.papers[belt])
        ward = self._ward(name, name in present, BeltRunner, cell, live, self.sources[belt], self.calls, ledger)
        can_change = not cell.detector or bool(self._ready_replicas(live, belt))
        release = live if can_change else before.release or live
        replicas = self._ready_replicas(release, belt)
        new_cell = cell if can_change and before.release not in (None, live) else None
        starts = self.rollouts.state.started_at
        try:
            ward.ask("attend", Orders(self._go, self._stop, starts.get(belt), release, replicas, new_cell))
        except InputError as error:
            ward.answer = Health(failure=str(error), finished=True)
        if ward.answer:
            self._healths[belt] = ward.answer
            if ward.answer.started_at and belt not in starts:
                self.rollouts.change(started_at=starts | {belt: ward.answer.started_at})
            for line in changes(before.alarms, ward.answer.alarms):
                log.warning("belt %s: %s", belt, line)


def ensure_keeper(launch: Launch) -> None:
    """On this node, which has the site."""
    options = {"name": KEEPER, "namespace": launch.namespace, "lifetime": "detached", "get_if_exists": True}
    ray.remote(Keeper).options(num_cpus=0, label_selector=this_node(), **options).remote(launch)


def stop_plant(namespace: str) -> None:
    kill_actor(namespace, KEEPER)  # first, or it would make the others again
    for name in actor_names(namespace):
        kill_actor(namespace, name)
