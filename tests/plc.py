"""pymodbus's own server on loopback, with a belt's count in two registers."""

import asyncio
import threading
from contextlib import contextmanager

from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice


@contextmanager
def plc(port, count_now, low_first=False):
    async def on_read(function, start, address, count, registers, values):
        registers[:2] = divmod(int(count_now()), 2**16)[:: -1 if low_first else 1]

    async def start():
        device = SimDevice(1, [SimData(0, count=2, datatype=DataType.REGISTERS)], action=on_read)
        server = ModbusTcpServer(device, address=("127.0.0.1", port))
        await server.serve_forever(background=True)
        return server

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
