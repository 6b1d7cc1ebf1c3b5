"""The API on loopback without Ray: over a bare ledger, or over a whole belt that runs in this process."""

import asyncio
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn

from hsirgb.api.access import Access, robot_holder, token_of
from hsirgb.api.app import build_app
from hsirgb.api.desk import Desk, local
from hsirgb.api.lines import serve_lines
from hsirgb.errors import StageLostError
from hsirgb.pipeline.calls import START, DirectCalls
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.health import Health
from hsirgb.pipeline.office import Office, Papers
from hsirgb.pipeline.replica import Replica
from hsirgb.pipeline.runner import BeltRunner, Orders

TOKEN = "a-token-for-these-tests"


def robot_token(robot):
    return token_of(TOKEN, robot_holder("main", robot))


@contextmanager
def listening(desk, token, port=0):
    """`act(f)` runs f on the server's thread."""
    access = Access.to([desk.belt], token)
    app = build_app([desk], access)
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="critical", timeout_graceful_shutdown=0))
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_until_complete, args=(server.serve(),))
    thread.start()
    lines = asyncio.run_coroutine_threadsafe(serve_lines({desk.belt.name: desk}, access, "127.0.0.1", 0), loop).result()
    while not server.started:
        time.sleep(0.01)
    port, line_port = (each.sockets[0].getsockname()[1] for each in (server.servers[0], lines))
    try:
        yield {
            "port": port,
            "line_port": line_port,
            "url": f"http://127.0.0.1:{port}",
            "act": loop.call_soon_threadsafe,
        }
    finally:
        server.should_exit = True
        thread.join()
        lines.close()


@contextmanager
def serving(rig, call=None):
    runner = local(SimpleNamespace(health=lambda: Health(running=True)))
    with listening(Desk(rig.ledger.belt, call or local(rig.ledger), runner), TOKEN) as facts:
        vars(rig).update(facts)
        yield rig


class OneAtATime(DirectCalls):
    """As an actor takes its calls, from whichever thread."""

    def __init__(self):
        super().__init__()
        self.threads = defaultdict(lambda: ThreadPoolExecutor(1))

    def submit(self, stage, method, *arguments):
        return self.threads[stage].submit(super().submit, stage, method, *arguments).result()

    def kill(self, stage):
        self.submit(stage, START, lambda: None)


@contextmanager
def running(site, source, port=0):
    cell, calls = Cell.load(site), OneAtATime()
    calls.submit("detector", START, Replica, cell.detector, cell.settings, [cell.calibration.rgb_size])
    runner = BeltRunner(cell, 1, source, calls, (Office, cell.settings, Papers.of(site, str(time.time()))))
    runner.attend(Orders(True, False, None, 1, ["detector"], None))

    async def ledger(*message):
        return calls.result(await asyncio.to_thread(calls.submit, "ledger/main", *message))

    while not runner.health().running:
        if runner.health().failure:
            raise StageLostError(runner.health().failure)
        time.sleep(0.05)
    try:
        with listening(Desk(site.settings.plant.belt, ledger, local(runner)), site.token(), port) as facts:
            yield SimpleNamespace(runner=runner, calls=calls, site=site, **facts)
    finally:
        runner.close()
        calls.kill("ledger/main")
