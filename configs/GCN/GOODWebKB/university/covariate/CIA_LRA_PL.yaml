# Tuned here, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA_PL
  ood_param: 0.005
  hops: 6
  mask: minmax
  mask_lr: 0.1
  pseudo_start: 10
  weight_cutoff: 0.1
  weight_smoothing: 0.0
  pseudo_confidence: 0.0
  inverse_distance: True
  align_on: output
  penalty_start: 1
  r_diff: other_classes
