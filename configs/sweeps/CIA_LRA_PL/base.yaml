# The default grid, for goodtl.
exp_round: [1, 2, 3]
ood_param: [0.001, 0.005, 0.01, 0.05, 0.1, 0.5]
hops: [2, 3, 4, 5, 6]
