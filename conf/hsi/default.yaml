batch_lines: 200          # lines scored at once
queue_rows: 1000          # the line queue's length, in rows of the plant's row_pitch_mm
shift_nm: 0               # added to the input's wavelengths, for a camera whose axis is off

# The rest is read by `train hsi`, and stays with the model.
range_nm: null            # [low, high] keeps only those bands
step_nm: 12               # finer bands are binned to about this width, which cuts noise and work
preprocessing:            # cross-validation picks one. Each ends in scaling to unit length, and mean centring.
  - {detrend: 2}                  # detrend: the degree of the polynomial baseline; 0 is SNV
  - {detrend: 4}
  - {window: 5, derivative: 1}    # window: Savitzky-Golay, in bands
  - {window: 3, derivative: 1, detrend: 1}
  - {window: 5, derivative: 2}
  - {window: 7, derivative: 2}
components: [4, 6, 8, 10, 12, 16, 20]  # and one of these
decision: discriminant    # a linear discriminant on the PLS scores; or regression, the largest predicted class
belt: distance            # bare belt is what lies near its mean spectrum; or class, one more PLS-DA class
min_reflectance: 0.02     # darker pixels have no signal
fit_components: 6         # of each class's subspace, outside which the Q residual is measured
confidence: 0.965         # the share of known spectra that the Q limit accepts; null refuses nothing
