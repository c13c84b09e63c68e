# Tuned here, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA_PL
  ood_param: 0.3
  hops: 10
  mask: "off"
  mask_lr: 0.001
  pseudo_start: 20
  weight_cutoff: 0.0
  weight_smoothing: 1.0
  pseudo_confidence: 0.7
  inverse_distance: False
  align_on: standardised
  penalty_start: 60
  r_diff: other_classes
