# The paper's recipe: SNV, mean centring and PLS-DA on every band, with nothing refused.
defaults:
  - default
step_nm: null
preprocessing:
  - {detrend: 0}
decision: regression
belt: class
confidence: null
