# Plain ERM has no method options.
includes: [base.yaml]
ood:
  ood_alg: ERM
  ood_param: -1.0
