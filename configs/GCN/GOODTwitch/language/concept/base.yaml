# GOOD's settings.
includes: [../../../base.yaml]
dataset:
  dataset_name: GOODTwitch
  domain: language
  shift_type: concept
model:
  model_layer: 3
train:
  max_epoch: 100
  lr: 0.001
  mile_stones: [150]
  train_bs: 2048
  num_steps: 10
