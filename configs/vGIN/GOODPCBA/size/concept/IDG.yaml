# Not tuned on this split: the default, chosen on other graphs, by OOD validation (docs/results.md).
# It departs from the paper in: keep_ratio, warmup, keep_nodes, score_scale, selection_noise, weighted_readout, extractor_dropout.
includes: [base.yaml]
ood:
  ood_alg: IDG
  ood_param: 0.02
  keep_ratio: 0.67
  warmup: 9
  keep_nodes: True
  score_scale: 2.0
  selection_noise: 1.0
  weighted_readout: True
  extractor_dropout: False
