"""The Ray Serve application, and the line protocol beside it."""

import asyncio
import gc
import logging
from typing import Any

from fastapi import FastAPI
from ray import serve

from hsirgb.api.access import Access
from hsirgb.api.app import build_app
from hsirgb.api.desk import Desk
from hsirgb.api.lines import serve_lines
from hsirgb.cluster.actors import RayCalls, RemoteCaller, actor_names
from hsirgb.cluster.keeper import KEEPER, ensure_keeper, stop_plant
from hsirgb.cluster.launch import Launch
from hsirgb.cluster.placement import HEAD
from hsirgb.errors import StageLostError
from hsirgb.pipeline.flow import stage_name
from hsirgb.site.artefacts import validating

APPLICATION = "hsirgb"
# Each long poll and event stream holds one place.
ONGOING_REQUESTS, QUEUED_REQUESTS = 256, 128
LOOK_S, ROLLOUT_S = 0.5, 30.0


@serve.deployment(
    max_ongoing_requests=ONGOING_REQUESTS,
    max_queued_requests=QUEUED_REQUESTS,
    ray_actor_options={"num_cpus": 0, "resources": HEAD},
    graceful_shutdown_timeout_s=0,
    health_check_period_s=0.5,
)
@serve.ingress()
class Api:
    """It holds no state. Serve starts it again if it dies, and it does the same for the keeper."""

    async def __init__(self, launch: Launch) -> None:  # type: ignore[misc]
        self.launch, self.calls, sites = launch, RayCalls(launch.namespace), launch.belts()
        site, belts = next(iter(sites.values())), [site.settings.plant.belt for site in sites.values()]
        self.desks = [
            Desk(belt, *(RemoteCaller(self.calls, stage_name(belt.name, role)) for role in ("ledger", "conductor")))
            for belt in belts
        ]
        self.access, cluster = Access.to(belts, site.token()), site.settings.cluster
        self.keeper = RemoteCaller(self.calls, KEEPER, ROLLOUT_S)
        self.minder = asyncio.create_task(self._mind_keeper())
        if cluster.line_port:
            by_name = {desk.belt.name: desk for desk in self.desks}
            self.lines = await serve_lines(by_name, self.access, cluster.host, cluster.line_port)

    def __serve_build_asgi_app__(self) -> FastAPI:
        app = build_app(self.desks, self.access, self.keeper)
        app.openapi()  # prepares every route, which would otherwise fall to the first robot
        gc.freeze()  # as in the other actors
        return app

    async def _mind_keeper(self) -> None:
        while True:
            try:
                if not await self.keeper("go", self.launch.run):  # it is left over from another deployment
                    await asyncio.to_thread(stop_plant, self.launch.namespace)
            except StageLostError:
                if KEEPER not in await asyncio.to_thread(actor_names, self.launch.namespace):
                    await asyncio.to_thread(ensure_keeper, self.launch)
            await asyncio.sleep(LOOK_S)


def application(arguments: dict[str, Any]) -> Any:
    """For a Serve config, whose `args` are the fields of a `Launch`."""
    with validating("the Serve config's args"):
        return Api.bind(Launch.model_validate(arguments))  # type: ignore[attr-defined]


def start_api(launch: Launch, host: str, port: int) -> None:
    quiet = {"log_level": "ERROR", "enable_access_log": False}
    _hush()
    serve.start(proxy_location="HeadOnly", http_options={"host": host, "port": port}, logging_config=quiet)
    serve.run(Api.bind(launch), name=APPLICATION, logging_config=quiet)  # type: ignore[attr-defined]


def stop_api() -> None:
    """Serve itself goes too, unless it has other applications: it would hold on to its port."""
    _hush()
    if serve.status().applications.keys() <= {APPLICATION}:
        serve.shutdown()
    else:
        serve.delete(APPLICATION)


def _hush() -> None:
    logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.ERROR)
