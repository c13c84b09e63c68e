# Tuned here on OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: IDG
  ood_param: 0.1
  selection_noise: 1.0
  weighted_readout: True
  extractor_dropout: False
