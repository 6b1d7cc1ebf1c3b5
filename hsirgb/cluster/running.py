"""Replaying a capture and serving a plant on Ray, from start-up to the files that a run leaves."""

import json
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hsirgb.api.ports import listening
from hsirgb.cluster.actors import ANSWER_S, RayCalls, create_actor
from hsirgb.cluster.keeper import KEEPER, ensure_keeper, stop_plant
from hsirgb.cluster.launch import Launch
from hsirgb.cluster.placement import detector_options, require_head
from hsirgb.cluster.session import joined_cluster, local_cluster
from hsirgb.errors import InputError, StageLostError
from hsirgb.picking.export import export_targets
from hsirgb.picking.targets import all_pages
from hsirgb.pipeline.alarms import changes
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import DRAIN_S, replayer
from hsirgb.pipeline.flow import stage_name, stage_roles
from hsirgb.pipeline.health import Health, RunReport
from hsirgb.pipeline.office import Office
from hsirgb.pipeline.replica import OWN, replica_names
from hsirgb.progress import console, progress
from hsirgb.site.artefacts import write_file
from hsirgb.site.folder import Site, try_lock
from hsirgb.sources.events import Source

LOOK_S, KEEPER_S = 0.5, 120.0


def _ask(calls: RayCalls, stage: str, *message: Any, patience_s: float = 4 * ANSWER_S) -> Any:
    future = calls.submit(stage, *message)
    if not calls.wait([future], patience_s):
        raise StageLostError(f"{stage} does not answer")
    return calls.result(future)


def _close_run(calls: RayCalls, belt: str, report: RunReport, interrupted: bool, out: Path | None) -> dict[str, Any]:
    ledger = stage_name(belt, "ledger")
    _ask(calls, ledger, "finish")
    figures = report.model_dump() | {"interrupted": interrupted, "outcomes": _ask(calls, ledger, "status").counts}
    if out:
        export_targets(all_pages(lambda after: _ask(calls, ledger, "page_of_run", after)), out / "targets.csv")
        write_file(out / "run.json", json.dumps(figures, indent=1))
    return figures


@contextmanager
def own_actors(cell: Cell) -> Iterator[RayCalls]:
    """Empty actors for one belt, which nothing brings back if they die."""
    settings, calls = cell.settings, RayCalls(secrets.token_hex(8))
    anywhere = detector_options(settings, 0) | {"label_selector": None}
    replicas = replica_names(OWN, settings.cluster.detector_replicas) if cell.detector else []
    stages = [stage_name(settings.plant.belt.name, role) for role in (*stage_roles(cell), "ledger")]
    try:
        for name in replicas + stages:
            create_actor(calls.namespace, name, **(anywhere if name in replicas else {}))
        yield calls
    finally:
        stop_plant(calls.namespace)


def replay(site: Site, source: Source, out: Path | None) -> dict[str, Any]:
    """Until the source ends or Ctrl-C is pressed. Either way, `out` gets what was found."""
    cell, settings, interrupted = Cell.load(site), site.settings, False
    if out:  # a folder that cannot be made should not come to light after the run
        out.mkdir(parents=True, exist_ok=True)
    console.print("Starting the cell...")
    with local_cluster(), own_actors(cell) as calls:
        conductor = replayer(cell, source, calls, (Office, settings), settings.cluster.detector_replicas)
        with ThreadPoolExecutor(1) as thread, progress("Replaying") as show:
            running = thread.submit(conductor.run)
            try:
                while not wait([running], LOOK_S).done:
                    show(conductor.report.capture_s / (source.duration_s or 1), f"{conductor.report.objects} objects")
            except KeyboardInterrupt:
                conductor.stopping = interrupted = True
        return _close_run(calls, settings.plant.belt.name, running.result(), interrupted, out)


@dataclass
class ServedPlant:
    calls: RayCalls
    sources: dict[str, Source]
    out: Path | None
    healths: dict[str, Health] = field(default_factory=dict)

    def run(self) -> dict[str, Any]:
        """Until every source ends or Ctrl-C is pressed. Either way, `out` gets what was found."""
        interrupted = False
        try:
            with progress("Sorting") as show:
                while not self.look():
                    reports = [health.report for health in self.healths.values()]
                    longest_s = max(source.duration_s or float("inf") for source in self.sources.values())
                    done = max((r.capture_s for r in reports), default=0) / longest_s
                    dropped = sum(report.frames.dropped for report in reports)
                    show(done or None, f"{sum(r.objects for r in reports)} objects, {dropped} frames dropped")
        except KeyboardInterrupt:
            interrupted, give_up_at = True, time.monotonic() + 2 * DRAIN_S
            with suppress(StageLostError):
                _ask(self.calls, KEEPER, "stop")
            while not self.look() and time.monotonic() < give_up_at:
                pass
        if len(self.sources) == 1:
            return self._close(next(iter(self.sources)), interrupted, self.out)
        return {name: self._close(name, interrupted, self.out and self.out / name) for name in self.sources}

    def look(self) -> bool:
        """Log what has changed, and say whether every belt has finished."""
        time.sleep(LOOK_S / 2)
        with suppress(StageLostError):
            before, self.healths = self.healths, _ask(self.calls, KEEPER, "healths", patience_s=KEEPER_S)
            for name, health in self.healths.items():
                if health.failure and health.finished:
                    raise InputError(health.failure)
                for line in changes(before.get(name, Health()).alarms, health.alarms):
                    console.print(f"{time.strftime('%F %T')} belt {name}: {line}")
        return bool(self.healths) and all(health.finished for health in self.healths.values())

    def _close(self, belt: str, interrupted: bool, out: Path | None) -> dict[str, Any]:
        report = self.healths.get(belt, Health()).report
        try:
            return _close_run(self.calls, belt, report, interrupted, out)
        except StageLostError:
            console.print(f"Belt {belt} is down. Its targets are in its history, on its own node.")
            return report.model_dump() | {"interrupted": interrupted}


def _stop_all(launch: Launch) -> None:
    from hsirgb.cluster.serving import stop_api

    stop_api()
    stop_plant(launch.namespace)


@contextmanager
def served(launch: Launch, port: int, out: Path | None = None) -> Iterator[ServedPlant]:
    """Whatever is wrong with the site comes to light here, before Ray is started."""
    belts = launch.belts()
    sources, site = launch.sources(belts), next(iter(belts.values()))
    cluster = site.settings.cluster
    for name, belt in belts.items():
        Cell.load(belt)
        if (node := belt.settings.plant.belt.node) and not cluster.address:
            raise InputError(f"belt {name} belongs on node {node}; add cluster.address=auto to join its Ray cluster")
    site.token()
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if not (lock := try_lock(launch.site / "serve.lock")):
            raise InputError(f"{launch.site} is being served already")
        stack.enter_context(lock)
        console.print("Starting the cell...")
        if cluster.address:
            stack.enter_context(joined_cluster(cluster.address))
            require_head()
            _stop_all(launch)  # a `serve` that was killed leaves its belts running
            stack.callback(_stop_all, launch)
        for wanted in filter(None, (port, cluster.line_port)):
            listening(cluster.host, wanted).close()  # Serve would wait a long while for it, and then say little
        stack.enter_context(local_cluster())
        ensure_keeper(launch)
        from hsirgb.cluster.serving import start_api  # only now, so that the belts start while Serve is imported

        start_api(launch, cluster.host, port)
        yield ServedPlant(RayCalls(launch.namespace), sources, out)
