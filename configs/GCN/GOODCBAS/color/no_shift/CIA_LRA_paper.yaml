# Not tuned: the paper's defaults.
includes: [base.yaml]
ood:
  ood_alg: CIA_LRA
  ood_param: 0.05
  hops: 4
  mask: sigmoid
  mask_lr: 0.001
