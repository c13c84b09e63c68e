# Tuned here, by OOD validation (docs/results.md).
# It departs from the paper in: mask.
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA
  ood_param: 0.001
  hops: 4
  mask: "off"
  mask_lr: 0.001
  weight_cutoff: 0.1
