# Tuned here, by OOD validation (docs/results.md).
# It departs from the paper in: align_on.
includes: [base.yaml]
ood:
  ood_alg: CIA
  ood_param: 0.1
  align_on: standardised
