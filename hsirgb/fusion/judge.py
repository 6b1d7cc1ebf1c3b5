"""Naming an object's material from whatever evidence there is."""

from dataclasses import dataclass

from hsirgb.fusion.evidence import Evidence, Terms
from hsirgb.fusion.svm import FusionModel
from hsirgb.site.settings import UNKNOWN

MAJORITY = 0.5  # the paper's rule for the HSI alone
DARKNESS_MARGIN = 0.7


@dataclass(frozen=True)
class Verdict:
    material: str
    confidence: float  # in the likeliest material, even where that was too little and the answer is UNKNOWN
    rgb_material: str  # empty where a camera had no say
    hsi_material: str
    sensors: str  # both, rgb or hsi


@dataclass(frozen=True)
class Judge(Terms):
    darkest_reflectance: float
    model: FusionModel | None
    min_confidence: float

    @property
    def materials(self) -> list[str]:
        """Every class, in the order that gives each its colour."""
        return list(dict.fromkeys(self.hsi_classes + self.answers + self.rgb_classes))

    @property
    def answers(self) -> list[str]:
        return self.model.card.classes if self.model else self.hsi_classes or self.rgb_classes

    def verdict(self, evidence: Evidence) -> Verdict:
        rgb, hsi, rgb_material, hsi_material = evidence.rgb, evidence.hsi, "", ""
        material, confidence = UNKNOWN, 0.0
        if rgb:
            material = rgb_material = self.rgb_classes[rgb.pooled_scores.argmax()]
            confidence = rgb.pooled_scores.max()
        if hsi:
            # Squared, since a label or dirt takes a share of the pixels far more often than it takes the lead.
            confidence = hsi.shares[hsi.leader] ** 2 / (hsi.shares @ hsi.shares)
            # Something black has no peaks, and would pass for foil.
            bright = 2**hsi.brightness >= DARKNESS_MARGIN * self.darkest_reflectance
            plain = bright and hsi.shares[hsi.leader] > MAJORITY
            material = hsi_material = self.labels[hsi.leader] if plain and hsi.misfit <= 0 else UNKNOWN
            if self.model and not (plain and hsi.misfit > 0 and self.model.cannot_name(evidence)):
                chances = self.model.probabilities(evidence)
                material, confidence = self.model.card.classes[chances.argmax()], chances.max()
        sensors = "both" if rgb and hsi else "rgb" if rgb else "hsi"
        material = material if confidence >= self.min_confidence else UNKNOWN
        return Verdict(material, round(float(confidence), 3), rgb_material, hsi_material, sensors)
