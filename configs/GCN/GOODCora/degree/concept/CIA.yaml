# Not tuned on this split: the default, chosen on other graphs, by OOD validation (docs/results.md).
includes: [base.yaml]
ood:
  ood_alg: CIA
  ood_param: 0.014
