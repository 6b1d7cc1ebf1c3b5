sensors: both             # or rgb, or hsi
min_confidence: 0.5       # less certain objects are UNKNOWN

# The rest is read by `train fusion`, and stays with the model.
features: pooled          # Table 7 pooled over an object's views, with spectral fit; or table7, as in the paper
pca_components: null
c: [4, 8]                 # cross-validation picks one
gamma_factor: [0.6]       # and one of these multiples of scikit-learn's `scale`
test_share: null          # null scores by cross-validation, then trains on every object
augment: true             # also train on copies that one camera got wrong, or with another spectral fit
