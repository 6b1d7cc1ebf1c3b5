# Mask R-CNN on a small backbone: real time on one CPU core, and trained in minutes on two.
network:
  architecture: light
  backbone: mobilenetv4_conv_small.e2400_r224_in1k  # any timm model with features at strides 4 to 32
  input_px: 512           # frames are shrunk until their long side is this long
  proposals: 48           # regions examined in each frame, and so the most objects found in one
training:
  minutes: 20             # the time budget
  epochs: null            # set this to train for passes over the frames instead of a time
  pretrained: true        # start from published weights, which are downloaded once
  weights: null           # or from this file
  frozen: stem            # nothing, stem or backbone
  crop_px: 224
  batch: 8
  learning_rate: 0.002
  pasted_objects: 8       # the most cut-outs pasted on each crop
  validation_share: 0.1
  seed: 0
runtime: auto             # torch on a GPU, otherwise openvino
input_px: null            # to run at another size than the model was trained at
min_score: 0.3            # weaker detections are not tracked
