# GOOD has no final config for this split.
includes: [../../../base.yaml]
dataset:
  dataset_name: CIAToy
  domain: feature
  shift_type: concept
model:
  model_layer: 1
train:
  max_epoch: 150
  lr: 0.01
  mile_stones: [150]
  train_bs: 4096
  num_steps: 10
