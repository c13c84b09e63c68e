# Tuned here, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: CIA
  ood_param: 0.0001
