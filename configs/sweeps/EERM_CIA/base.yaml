# The default grid, for goodtl.
exp_round: [1, 2, 3]
editor_lr: [0.0001, 0.001, 0.005, 0.01]
