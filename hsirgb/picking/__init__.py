"""Targets, and who picks them."""
