format_version: 1
# Each material goes to the bin of its own name, unless it is listed here. null leaves it on the belt.
bins:
  DARK_PP: PP
  OTHER: null
