"""How well a whole object fits its material, by a library of signatures."""

from dataclasses import dataclass, replace

from hsirgb.fusion.evidence import Evidence
from hsirgb.hsi.model import FIRST_MATERIAL
from hsirgb.hsi.signatures import Library


@dataclass(frozen=True)
class Fit:
    library: Library
    limit: float  # of its residuals

    def applied_to(self, evidence: Evidence) -> Evidence:
        """With this misfit in place of its pixels' own, if it has a signature."""
        hsi = evidence.spectral
        if hsi.signature is None:
            return evidence
        residual = self.library.residual(hsi.signature, hsi.leader - FIRST_MATERIAL)
        return replace(evidence, hsi=hsi.with_misfit(residual - self.limit))
