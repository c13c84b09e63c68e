# GOOD's settings.
includes: [../../../base.yaml]
dataset:
  dataset_name: GOODArxiv
  domain: time
  shift_type: concept
model:
  model_layer: 3
train:
  max_epoch: 100
  lr: 0.001
  mile_stones: [150]
  train_bs: 4096
  num_steps: 100
