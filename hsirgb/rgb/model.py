"""A trained detector as it is stored and sent to replicas. Reading one does not import torch."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hsirgb.rgb.images import Size, network_size
from hsirgb.site.artefacts import Arrays, Card, load_artefact, save_artefact
from hsirgb.site.settings import DetectorTraining, Network


class DetectorCard(Card):
    classes: list[str]
    network: Network
    training: DetectorTraining


@dataclass(frozen=True)
class DetectorModel:
    card: DetectorCard
    weights: Arrays

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(*load_artefact(path, DetectorCard))

    def save(self, path: Path) -> None:
        save_artefact(path, self.card, self.weights)

    def at_size(self, input_px: int | None) -> Self:
        """To run at another size than it was trained at."""
        network = self.card.network.model_copy(update={"input_px": input_px or self.card.network.input_px})
        return replace(self, card=self.card.model_copy(update={"network": network}))

    def input_size(self, frame_size: Size) -> Size:
        return network_size(frame_size, self.card.network.input_px)

    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(self.weights[name].tobytes() for name in sorted(self.weights))).hexdigest()[:24]
