# GOOD's settings. The learning rate is the CIA paper's for GAT.
includes: [../../../base.yaml]
dataset:
  dataset_name: GOODArxiv
  domain: degree
  shift_type: concept
model:
  model_layer: 3
train:
  max_epoch: 100
  lr: 0.01
  mile_stones: [150]
  train_bs: 4096
  num_steps: 100
