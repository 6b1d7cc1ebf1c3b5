"""Hydra config groups, installed as `hsirgb.conf`."""
