"""A ledger on a belt that a test moves by hand."""

from hsirgb.belt.encoders import BeltState
from hsirgb.bench.picking import made_up
from hsirgb.picking.ledger import Ledger
from hsirgb.picking.targets import Claim


class Rig:
    def __init__(self, settings, *arguments, position_mm=99_500.0):
        self.ledger, self.state = Ledger(settings, *arguments), BeltState(0.0, position_mm, 400.0)
        self.ledger.advance(self.state)

    def run(self, seconds, speed_mm_s=400.0):
        self.state = BeltState(self.state.time_s + seconds, self.state.position_mm + seconds * speed_mm_s, speed_mm_s)
        self.ledger.advance(self.state)

    def put(self, material="PET", x_mm=400.0, y_mm=0.0, confidence=0.99):
        self.ledger.offer([made_up(x_mm - self.state.position_mm, y_mm, material, confidence)], self.state)

    def claim(self, robot):
        answer = self.ledger.claim(robot)
        return answer if isinstance(answer, Claim) else None

    def wait_for_claim(self, robot):
        for _ in range(100):
            if claim := self.claim(robot):
                return claim
            self.run(0.1)
        return None

    def counts(self):
        return {state: count for state, count in self.ledger.status().counts.items() if count}
