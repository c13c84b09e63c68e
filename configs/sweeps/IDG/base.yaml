# The default grid, for goodtl.
exp_round: [1, 2, 3]
ood_param: [0.01, 0.1, 1.0]
