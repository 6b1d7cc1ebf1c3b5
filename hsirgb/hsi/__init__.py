"""The hyperspectral path: ENVI files, references, PLS-DA and the line queue."""
