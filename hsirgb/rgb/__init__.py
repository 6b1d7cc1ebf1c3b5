"""The RGB path: Mask R-CNN, its runtimes and its training data."""
