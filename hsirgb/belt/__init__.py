"""Encoders and belt position."""
