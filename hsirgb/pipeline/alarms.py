"""Every alarm: whether it stops the sorting, what it is called, and what to do about it."""

import time

from hsirgb.pipeline.health import Alarm

_CHECK_CAMERA = "Check its power and cable. The cell connects again by itself."
_RETAKE = "Take new references with 'hsirgb references'."
KINDS = {
    "encoder_silent": (
        True,
        "No belt position",
        "Check the encoder, the PLC and their network. Robots wait meanwhile.",
    ),
    "encoder_jump": (
        False,
        "The encoder jumped",
        "The targets then on the belt were withdrawn, and sorting goes on. If it recurs, check the encoder's wiring, "
        "and its modulus in plant.yaml.",
    ),
    "encoders_disagree": (False, "The two encoders disagree", "Look for a slipping or stuck encoder wheel."),
    "hsi_silent": (True, "The hyperspectral camera is silent", _CHECK_CAMERA),
    "rgb_silent": (True, "The RGB camera is silent", _CHECK_CAMERA),
    "hsi_shape": (
        True,
        "The hyperspectral lines cannot be used",
        f"Restore the camera's binning and region, if they have changed. Otherwise: {_RETAKE}",
    ),
    "rgb_shape": (True, "The RGB frames cannot be used", "Restore the camera's image size, or calibrate again."),
    "white_old": (False, "The white reference is old", _RETAKE),
    "lamp_fading": (False, "The lamps are fading", f"Clean the camera's window, and replace any dead lamp. {_RETAKE}"),
    "registration_drift": (
        False,
        "A camera has moved",
        "Pick points may be off. Put the camera back and tighten its mount, or run 'hsirgb calibrate' again.",
    ),
    "spectra_unfit": (
        False,
        "The spectra no longer fit the model",
        f"Objects may go to wrong bins. {_RETAKE} If it stays, record some belt and run 'hsirgb classify' on its cube, "
        "which names any shift of the camera's wavelengths.",
    ),
    "unknown_rising": (
        False,
        "Many objects are unknown",
        "Look at them under Review. Label them if they are a new material, and have the cell trained again.",
    ),
    "overload": (False, "The cell cannot keep up", "Slow the belt or the feed, or add detectors with 'hsirgb scale'."),
    "stage_down": (True, "A part of the cell is starting again", "Wait ten seconds. If it lasts, look at the log."),
    "belt_down": (True, "The belt is not running", "Check that its computer is on and has joined the cluster."),
    "robot_silent": (False, "A robot is silent", "Check its controller and its cable. The others take its share."),
}


def alarm(name: str, detail: str, since: float | None = None) -> Alarm:
    stops_sorting, title, action = KINDS[name]
    return Alarm(
        name=name, stops_sorting=stops_sorting, title=title, detail=detail, action=action, since=since or time.time()
    )


def changes(before: list[Alarm], after: list[Alarm]) -> list[str]:
    """Lines for a log."""
    was, now = ({each.name for each in alarms} for alarms in (before, after))
    raised = [f"ALARM {a.name}: {a.title}. {a.detail} {a.action}" for a in after if a.name not in was]
    return raised + [f"cleared: {name}" for name in sorted(was - now)]
