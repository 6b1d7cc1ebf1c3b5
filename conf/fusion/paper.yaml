# The paper's recipe: Table 7's features, PCA to 4, an RBF kernel with C 3.5 and gamma `scale`, a 70/30 split.
defaults:
  - default
min_confidence: 0
features: table7
pca_components: 4
c: [3.5]
gamma_factor: [1]
test_share: 0.3
augment: false
