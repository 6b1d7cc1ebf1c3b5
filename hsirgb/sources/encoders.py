"""The belt's position from a PLC over Modbus TCP, or from the clock where there is no encoder."""

import logging
import time
from collections.abc import Iterator

import numpy as np

from hsirgb.belt.encoders import count_at
from hsirgb.errors import InputError
from hsirgb.site.plant import Encoder
from hsirgb.site.wiring import FixedSpeed, Modbus
from hsirgb.sources.events import EncoderSamples

POLL_S, TIMEOUT_S = 0.01, 0.5
SLOWEST_ANSWER_S = 0.03  # the moment of a slower reading is too uncertain
STANDSTILL_S = 0.2


def _sample(time_s: float, count: int) -> EncoderSamples:
    return EncoderSamples(np.array([time_s]), np.array([count]))


def at_fixed_speed(wiring: FixedSpeed, encoder: Encoder) -> Iterator[EncoderSamples]:
    """Counted from 1970, so that a restart and every robot agree on it."""
    while True:
        time.sleep(5 * POLL_S)
        now_s = time.time()
        yield _sample(now_s, count_at(now_s * wiring.speed_mm_s, encoder))


def from_plc(wiring: Modbus, encoder: Encoder) -> Iterator[EncoderSamples]:
    from pymodbus.client import ModbusTcpClient
    from pymodbus.exceptions import ModbusException

    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # the alarm says it once
    plc, words = f"the PLC at {wiring.host} port {wiring.port}", 1 if wiring.layout == "one_register" else 2
    if encoder.modulus > 2 ** (16 * words):
        raise InputError(f"one register cannot count to the encoder's modulus, {encoder.modulus}")
    last_count, changed_s = None, 0.0
    with ModbusTcpClient(wiring.host, port=wiring.port, timeout=TIMEOUT_S, retries=0) as client:
        read = client.read_holding_registers if wiring.table == "holding" else client.read_input_registers
        while True:
            time.sleep(POLL_S)
            asked_s = time.time()
            try:
                answer = read(wiring.address, count=words, device_id=wiring.unit)
            except ModbusException:
                raise InputError(f"{plc} does not answer") from None
            answered_s = time.time()
            if answer.isError() or len(answer.registers) != words:
                raise InputError(f"{plc} refuses {wiring.table} register {wiring.address} of unit {wiring.unit}")
            registers = answer.registers[:: -1 if wiring.layout == "low_first" else 1]
            count = int.from_bytes(np.array(registers, ">u2").tobytes()) % encoder.modulus
            # A PLC repeats its count between two of its own scans, which is not the belt standing still.
            fresh = count != last_count or asked_s - changed_s > STANDSTILL_S
            if count != last_count:
                last_count, changed_s = count, asked_s
            if fresh and answered_s - asked_s < SLOWEST_ANSWER_S:
                yield _sample((asked_s + answered_s) / 2, count)
