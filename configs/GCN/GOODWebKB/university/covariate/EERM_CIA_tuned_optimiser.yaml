# The settings that suit ERM best (docs/results.md). Compare it with its namesakes, not the leaderboard.
includes: [EERM_CIA.yaml]
model:
  dropout_rate: 0.5
train:
  lr: 0.03
  weight_decay: 0.001
