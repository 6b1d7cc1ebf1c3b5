# A cell with no RGB camera: an object is a patch of the HSI map, and is what most of its pixels are.
defaults:
  - default
sensors: hsi
