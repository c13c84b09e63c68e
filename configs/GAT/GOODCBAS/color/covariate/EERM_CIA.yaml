# Tuned here, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: EERM_CIA
  ood_param: 0.01
  edits: 1
