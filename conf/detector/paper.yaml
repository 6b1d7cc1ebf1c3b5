# The paper's detector: ResNet-50 FPN from COCO weights, with only the heads trained. It needs a GPU to keep up.
defaults:
  - default
network:
  architecture: resnet50_fpn
  backbone: null
  input_px: 960
  proposals: 300
training:
  frozen: backbone
  crop_px: 512
  batch: 2
  learning_rate: 0.0002
  validation_share: 0.2
