# When the cell raises an alarm.
silence_s: 2              # a sensor has sent nothing for this long
white_hours: 24           # the white reference is older than this
lamp_share: 0.82          # the bare belt is darker than this share of what it was in training
drift_mm: 8               # the two cameras' outlines lie this far apart
unknown_share: 0.15       # of the last hundred objects
unfit_share: 0.6          # of the last hundred objects have spectra that fit no material
dropped_share: 0.1        # of the frames or lines of the last ten seconds
