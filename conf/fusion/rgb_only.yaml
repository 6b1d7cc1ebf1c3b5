# A cell with no hyperspectral camera: an object is what the detector calls it.
defaults:
  - default
sensors: rgb
