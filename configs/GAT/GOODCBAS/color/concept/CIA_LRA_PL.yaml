# Tuned here, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA_PL
  ood_param: 0.005
  hops: 6
  mask: "off"
  mask_lr: 0.0001
  pseudo_start: 20
  weight_cutoff: 0.1
  inverse_distance: True
  align_on: output
  penalty_start: 1
  pseudo_confidence: 0.0
  weight_smoothing: 0.0
