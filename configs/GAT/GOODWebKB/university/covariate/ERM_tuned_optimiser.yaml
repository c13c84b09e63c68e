# The settings that suit ERM best (docs/results.md). Compare it with its namesakes, not the leaderboard.
includes: [ERM.yaml]
train:
  lr: 0.01
  weight_decay: 0.001
