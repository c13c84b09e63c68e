# Not tuned on this split: the default, chosen on other graphs, by OOD validation (docs/results.md).
# It departs from the paper in: mask, weight_smoothing.
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA
  ood_param: 0.053
  hops: 7
  mask: "off"
  mask_lr: 0.0001
  weight_smoothing: 1.0
