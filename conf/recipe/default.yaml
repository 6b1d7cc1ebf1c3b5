format_version: 1
sorting: positive         # positive picks what is wanted; negative picks everything but the product
bins:                     # a material goes to the bin of its own name, unless listed here; null leaves it on the belt
  DARK_PP: PP
  OTHER: null
values: {}                # what a material is worth when robots must choose; 1 unless listed
# A less certain object is left (positive) or rejected (negative). At two to one, a wrong pick weighs as two missed.
min_confidence: 0.67
product: []               # negative sorting: the materials that stay on the belt
reject_bin: REJECT        # negative sorting: for what has no bin of its own
rgb_alone: false          # while the HSI is down, true sorts by the RGB camera alone; false leaves objects on the belt
