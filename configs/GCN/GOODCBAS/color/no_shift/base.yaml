# GOOD's settings.
includes: [../../../base.yaml]
dataset:
  dataset_name: GOODCBAS
  domain: color
  shift_type: no_shift
model:
  model_layer: 3
train:
  max_epoch: 200
  lr: 0.003
  mile_stones: [200]
  train_bs: 1000
  num_steps: 10
