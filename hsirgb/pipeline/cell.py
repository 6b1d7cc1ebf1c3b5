"""Everything that one belt runs on, loaded once and sent whole to wherever its stages live."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hsirgb.errors import InputError
from hsirgb.fusion.judge import Judge
from hsirgb.fusion.svm import FusionModel
from hsirgb.hsi.model import HsiModel
from hsirgb.hsi.vendor import materials_among
from hsirgb.registration.calibration import Calibration, require_measured_layout
from hsirgb.rgb.images import shrink, size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.site.folder import Site
from hsirgb.site.settings import Settings
from hsirgb.sources.events import Frame


@dataclass(frozen=True)
class Cell:
    settings: Settings
    calibration: Calibration
    hsi: HsiModel | None  # None also where the camera's vendor does the scoring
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
        vendor = materials_among(site.settings.plant.belt.sources.vendor_classes) if sensors != "rgb" else []
        hsi = HsiModel.load(site.need("hsi")) if sensors != "rgb" and not vendor else None
        detector = DetectorModel.load(site.need("detector")) if sensors != "hsi" else None
        detector = detector and detector.at_size(site.settings.detector.input_px)
        if hsi and not detector and not hsi.knows_belt:
            raise InputError(
                f"{site.need('hsi')} cannot find objects: train it with some bare belt, labelled BACKGROUND"
            )
        svm = FusionModel.load(site.need("fusion")) if with_svm and sensors == "both" else None
        judge = Judge(
            detector.card.classes if detector else [],
            hsi.card.classes if hsi else vendor,
            hsi.signature_nm if hsi else [],
            hsi.card.darkest_reflectance if hsi else 0.0,
            svm,
            fusion.min_confidence,
        )
        if svm and (svm.card.rgb_classes, svm.card.hsi_classes) != (judge.rgb_classes, judge.hsi_classes):
            raise InputError(
                f"{site.need('fusion')} was trained on RGB classes {svm.card.rgb_classes} and HSI classes "
                f"{svm.card.hsi_classes}, but the models now have {judge.rgb_classes} and {judge.hsi_classes}; "
                "run `hsirgb train fusion` again"
            )
        if svm and svm.card.vendor_labels != bool(vendor):
            raise InputError(
                f"{site.need('fusion')} was trained on {'raw lines' if vendor else 'labels from a vendor'}, "
                "which this plant does not use; run `hsirgb train fusion` again"
            )
        if svm and svm.card.signature_nm != judge.signature_nm:
            raise InputError(
                f"{site.need('fusion')} was trained on other bands than {site.path('hsi')} now has; "
                "run `hsirgb train fusion` again"
            )
        return cls(site.settings, calibration, hsi, detector, judge)

    def without_weights(self) -> Cell:
        """For every stage but the detector."""
        return replace(self, detector=self.detector and replace(self.detector, weights={}))

    def read(self, frame: Frame) -> np.ndarray:
        image = frame.read()
        if size_of(image) != self.calibration.rgb_size:
            raise InputError(
                f"{frame.name}: the frame is {size_of(image)} pixels; "
                f"the site is calibrated for {self.calibration.rgb_size}"
            )
        return image

    def read_for_detector(self, frame: Frame) -> np.ndarray:
        assert self.detector is not None
        whole = np.array(self.calibration.rgb_size)
        size = self.detector.input_size(self.calibration.rgb_size)
        can_halve = np.all((whole >= np.multiply(size, 2)) & (whole % 2 == 0))
        if can_halve and np.array_equal(size_of(half := frame.read_halved()), whole / 2):
            return shrink(half, size)
        return shrink(self.read(frame), size)
