# Tuned here, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA
  ood_param: 0.005
  hops: 4
  mask: minmax
  mask_lr: 0.1
  weight_cutoff: 0.1
