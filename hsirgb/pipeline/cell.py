"""Everything that one belt runs on, loaded once and sent whole to wherever its stages live."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hsirgb.errors import InputError
from hsirgb.fusion.judge import Judge
from hsirgb.fusion.svm import FusionModel
from hsirgb.hsi.model import HsiModel
from hsirgb.registration.calibration import Calibration, require_measured_layout
from hsirgb.rgb.images import size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.site.folder import Site
from hsirgb.site.settings import Settings
from hsirgb.sources.events import Frame


@dataclass(frozen=True)
class Cell:
    settings: Settings
    calibration: Calibration
    hsi: HsiModel | None
    detector: DetectorModel | None
    judge: Judge

    @classmethod
    def load(cls, site: Site, with_svm: bool = True, sensors: str | None = None) -> Self:
        """It reads only the artefacts that the cell's sensors need."""
        fusion = site.settings.fusion
        calibration = Calibration.load(site.need("calibration"))
        if calibration.sensors not in ("both", fusion.sensors):
            raise InputError(
                f"{site.path('calibration')} is of the {calibration.sensors.upper()} camera alone; "
                f"add fusion={calibration.sensors}_only, or calibrate with both cameras"
            )
        require_measured_layout(site.settings, calibration, site.path("calibration"))
        sensors = sensors or fusion.sensors
        hsi = HsiModel.load(site.need("hsi")) if sensors != "rgb" else None
        detector = DetectorModel.load(site.need("detector")) if sensors != "hsi" else None
        if hsi and not detector and not hsi.knows_belt:
            raise InputError(
                f"{site.path('hsi')} cannot find objects: train it with some bare belt, labelled BACKGROUND"
            )
        svm = FusionModel.load(site.need("fusion")) if with_svm and sensors == "both" else None
        judge = Judge(
            detector.card.classes if detector else [],
            hsi.card.classes if hsi else [],
            hsi.card.darkest_reflectance if hsi else 0.0,
            svm,
            fusion.min_confidence,
        )
        if svm and (svm.card.rgb_classes, svm.card.hsi_classes) != (judge.rgb_classes, judge.hsi_classes):
            raise InputError(
                f"{site.path('fusion')} was trained on RGB classes {svm.card.rgb_classes} and HSI classes "
                f"{svm.card.hsi_classes}, but the models now have {judge.rgb_classes} and {judge.hsi_classes}; "
                "run `hsirgb train fusion` again"
            )
        return cls(site.settings, calibration, hsi, detector, judge)

    def read(self, frame: Frame) -> np.ndarray:
        image = frame.read()
        if size_of(image) != self.calibration.rgb_size:
            raise InputError(
                f"{frame.name}: the frame is {size_of(image)} pixels; "
                f"the site is calibrated for {self.calibration.rgb_size}"
            )
        return image
