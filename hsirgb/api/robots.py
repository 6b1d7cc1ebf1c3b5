"""Simulated robots. They use the public API as real ones would, and take as long over a pick."""

import math
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from hsirgb.api.access import robot_holder, token_of
from hsirgb.api.client import ApiError, Client
from hsirgb.picking.scheduler import pick_time_s
from hsirgb.site.plant import Belt, Robot

FAILURE_RATE = 0.05


def _work(client: Client, robot: Robot, stop: threading.Event) -> None:
    luck, at_mm = random.Random(robot.name), robot.home_mm
    with client, suppress(httpx.TransportError):
        while not stop.is_set():
            try:
                if claim := client.claim(robot.name, wait_s=1.0):
                    drop_mm = robot.drop_mm(claim.bin or "") or robot.home_mm
                    seconds = pick_time_s(robot, at_mm, (claim.x_now_mm, claim.y_mm), drop_mm, claim.speed_mm_s)
                    if math.isinf(seconds):
                        client.report(claim.id, robot.name, "skipped")
                    elif not stop.wait(seconds):
                        client.report(claim.id, robot.name, "failed" if luck.random() < FAILURE_RATE else "picked")
                        at_mm = drop_mm
            except ApiError:  # such as a claim that lapsed; a real robot would carry on too
                stop.wait(0.1)


@contextmanager
def simulated_robots(url: str, site_token: str, belt: Belt) -> Iterator[None]:
    stop = threading.Event()
    for robot in belt.robots:
        client = Client(url, token_of(site_token, robot_holder(belt.name, robot.name)), belt.name)
        threading.Thread(target=_work, args=(client, robot, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()
