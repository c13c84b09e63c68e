# Not tuned: the paper's defaults.
includes: [base.yaml]
ood:
  ood_alg: IDG
  ood_param: 0.1
