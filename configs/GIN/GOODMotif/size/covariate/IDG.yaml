# Tuned here, by OOD validation (docs/results.md).
# It departs from the paper in: entropy_weight, keep_ratio, keep_nodes, selection_noise, weighted_readout, extractor_dropout.
includes: [base.yaml]
ood:
  ood_alg: IDG
  ood_param: 0.0052
  entropy_weight: 0.18
  keep_ratio: 0.73
  keep_nodes: True
  selection_noise: 1.0
  weighted_readout: True
  extractor_dropout: False
