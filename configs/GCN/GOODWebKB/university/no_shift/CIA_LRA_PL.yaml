# Not tuned on this split: the default, chosen on other graphs, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA_PL
  ood_param: 0.053
  hops: 7
  mask: "off"
  mask_lr: 0.1
  pseudo_start: 3
  weight_smoothing: 1.0
