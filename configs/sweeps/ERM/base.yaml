# The default grid, for goodtl.
exp_round: [1, 2, 3]
