"""A server for robotic waste sorting that fuses a hyperspectral and an RGB camera."""

from hsirgb.offline import stay_offline

stay_offline()
