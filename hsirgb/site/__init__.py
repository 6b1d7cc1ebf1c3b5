"""Typed settings, and the files that a site stores."""
