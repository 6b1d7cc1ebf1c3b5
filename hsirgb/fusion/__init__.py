"""From detections and HSI labels to one decision for each object."""
