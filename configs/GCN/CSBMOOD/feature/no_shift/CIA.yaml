# Not tuned: the paper's defaults.
includes: [base.yaml]
ood:
  ood_alg: CIA
  ood_param: 0.01
