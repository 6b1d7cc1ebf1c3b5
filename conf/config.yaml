defaults:
  - plant: prmrf
  - recipe: default
  - hsi: default
  - detector: default
  - fusion: default
  - picking: default
  - watch: default
  - cluster: default
  - _self_
