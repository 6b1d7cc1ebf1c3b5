# The simulated cell that `hsirgb demo` serves.
# Millimetres. x runs downstream from the centre of the RGB frame.
format_version: 1
belt:
  name: main                # letters, digits, dots and dashes
  width_mm: 800
  max_speed_mm_s: 500
  max_object_height_mm: 100
  row_pitch_mm: 1.333       # the belt travel that one row of the line queue stands for
  decision_x_mm: 700        # every target is issued before its object gets here
  encoder: {counts_per_mm: 10, modulus: 1000000}  # stamps the RGB frames; the robots read it too
  hsi_camera:
    columns: 640
    lines_per_s: 300
    upstream_mm: 700        # of the RGB camera, roughly: `calibrate` measures it
    height_mm: 1100         # above the belt
    saturation_count: 4095
    encoder: {counts_per_mm: 2.5, modulus: 65536}
  rgb_camera:
    frames_per_s: 10
    height_mm: 1200
    view_length_mm: 750     # along the belt, roughly: `calibrate` measures it
  sources:                  # docs/sensors.md has GenICam cameras, Modbus and a fixed speed
    encoder: {kind: push}
    hsi: {kind: push}
    rgb: {kind: push}
  robots:                   # what each can reach, and where it drops; docs/robots.md has bins and speeds
    - {name: r1, from_x_mm: 800, to_x_mm: 1400, chute_mm: [0, 500]}
    - {name: r2, from_x_mm: 1500, to_x_mm: 2100, chute_mm: [0, -500]}
    - {name: r3, from_x_mm: 2200, to_x_mm: 2800, chute_mm: [0, 500]}
board: {dictionary: DICT_4X4_50, columns: 5, rows: 3, marker_mm: 90, gap_mm: 40}
