"""Running one belt on Ray, from start-up to the files that it leaves."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import ray

from hsirgb.api.access import Access
from hsirgb.cluster.actors import Actors, RayCalls
from hsirgb.cluster.session import local_cluster
from hsirgb.picking.export import export_targets
from hsirgb.picking.frames import RobotFrame
from hsirgb.picking.targets import all_pages
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import Conductor, RunReport
from hsirgb.pipeline.stages import build_stages, make_ledger
from hsirgb.progress import console, progress
from hsirgb.site.artefacts import write_file
from hsirgb.site.folder import Site
from hsirgb.sources.events import Source

calls = RayCalls()


@dataclass(frozen=True)
class RunningBelt:
    source: Source
    conductor: Any
    ledger: Any
    out: Path | None

    def ask(self, method: str, *arguments: Any) -> Any:
        return calls.result(calls.submit(self.ledger, method, *arguments))

    def run(self, title: str) -> dict[str, Any]:
        """Until the source ends or Ctrl-C is pressed. Either way, `out` gets what was found."""
        running, interrupted = calls.submit(self.conductor, "run"), False
        try:
            with progress(title) as show:
                while not calls.ready(running, 0.5):
                    report: RunReport = calls.result(calls.submit(self.conductor, "report"))
                    picked = self.ask("status").counts["picked"]
                    note = f"{report.objects} objects, {picked} picked, {report.frames.dropped} frames dropped"
                    show(report.capture_s / self.source.duration_s if self.source.duration_s else None, note)
        except KeyboardInterrupt:
            interrupted = True
            calls.submit(self.conductor, "stop")
        figures = asdict(calls.result(running)) | {"interrupted": interrupted}
        self.ask("finish")
        figures["outcomes"] = self.ask("status").counts
        if self.out:
            export_targets(all_pages(lambda after: self.ask("page_of_run", after)), self.out / "targets.csv")
            write_file(self.out / "run.json", json.dumps(figures, indent=1))
        return figures


@contextmanager
def started(site: Site, source: Source, port: int | None = None, out: Path | None = None) -> Iterator[RunningBelt]:
    """With a `port`, the belt runs in real time, keeps the site's history and serves robots."""
    cell = Cell.load(site)
    cluster = site.settings.cluster
    belt = site.settings.plant.belt
    if out:  # a folder that cannot be made should not come to light after the run
        out.mkdir(parents=True, exist_ok=True)
    kept: tuple[Any, ...] = ()
    if port:
        from hsirgb.cluster import serving  # a replay need not wait for Serve's imports

        for wanted in filter(None, (port, cluster.line_port)):
            serving.require_free(cluster.host, wanted)
        access = Access(site.token(), tuple(robot.name for robot in belt.robots))
        frames = {name: RobotFrame.load(site.frame_path(name)) for name in access.robots}
        kept = (site.history.resolve(), frames, (site.folder / "recipe.yaml").resolve(), time.monotonic)

    console.print("Starting the cell...")
    with local_cluster(), ExitStack() as stack:
        actors = Actors()
        stack.callback(actors.stop)
        gpus = _gpus_per_replica(site)

        def start(role: str, *recipe: Any) -> Any:
            return actors.start(role, *recipe, num_gpus=gpus if role == "detector" else 0)

        ledger = start("ledger", make_ledger, site.settings, *kept)
        stages = build_stages(cell, source, ledger, calls, start)
        # Its second thread answers for progress while the first runs the belt.
        conductor = actors.start("conductor", Conductor, cell, source, stages, bool(port), max_concurrency=2)
        if port:
            serving.start_api({belt.name: ledger}, access, cluster.host, port, cluster.line_port)
        actors.wait()
        yield RunningBelt(source, conductor, ledger, out)


def _gpus_per_replica(site: Site) -> float:
    cluster = site.settings.cluster
    if cluster.detector_gpus is not None:
        return cluster.detector_gpus
    gpus = 0 if site.settings.detector.runtime == "openvino" else int(ray.cluster_resources().get("GPU", 0))
    # A replica's share cannot straddle two GPUs.
    return 1 / -(-cluster.detector_replicas // gpus) if gpus else 0
