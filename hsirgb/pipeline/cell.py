"""Everything that one belt runs on, loaded once and sent whole to wherever its stages live."""

from dataclasses import dataclass
from typing import Self

from hsirgb.errors import InputError
from hsirgb.fusion.judge import Judge
from hsirgb.fusion.svm import FusionModel
from hsirgb.hsi.model import HsiModel
from hsirgb.registration.calibration import Calibration
from hsirgb.rgb.model import DetectorModel
from hsirgb.site.folder import Site
from hsirgb.site.settings import Settings


@dataclass(frozen=True)
class Cell:
    settings: Settings
    calibration: Calibration
    hsi: HsiModel | None
    detector: DetectorModel | None
    judge: Judge

    @classmethod
    def load(cls, site: Site, with_svm: bool = True) -> Self:
        fusion = site.settings.fusion
        calibration = Calibration.load(site.need("calibration"))
        hsi = HsiModel.load(site.need("hsi")) if fusion.sensors != "rgb" else None
        detector = DetectorModel.load(site.need("detector")) if fusion.sensors != "hsi" else None
        svm = FusionModel.load(site.need("fusion")) if with_svm and fusion.sensors == "both" else None
        judge = Judge(detector.card.classes if detector else [], hsi.card.classes if hsi else [], svm, fusion.min_confidence)
        if svm and (svm.card.rgb_classes, svm.card.hsi_classes) != (judge.rgb_classes, judge.hsi_classes):
            raise InputError(
                f"{site.path('fusion')} was trained on RGB classes {svm.card.rgb_classes} and HSI classes "
                f"{svm.card.hsi_classes}, but the models now have {judge.rgb_classes} and {judge.hsi_classes}; "
                "run `hsirgb train fusion` again"
            )
        return cls(site.settings, calibration, hsi, detector, judge)
