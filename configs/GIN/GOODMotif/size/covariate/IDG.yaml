# Tuned here, by OOD validation (docs/results.md).
# It departs from the paper in: selection_noise, weighted_readout, extractor_dropout.
includes: [base.yaml]
ood:
  ood_alg: IDG
  ood_param: 0.1
  selection_noise: 1.0
  weighted_readout: True
  extractor_dropout: False
