# The default grid, for goodtl.
exp_round: [1, 2, 3]
ood_param: [0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1]
