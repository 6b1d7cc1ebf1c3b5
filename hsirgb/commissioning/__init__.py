"""Calibrating, labelling and training a site from captures."""
