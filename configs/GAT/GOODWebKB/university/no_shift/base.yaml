# GOOD's settings. The learning rate is the CIA paper's for GAT.
includes: [../../../base.yaml]
dataset:
  dataset_name: GOODWebKB
  domain: university
  shift_type: no_shift
model:
  model_layer: 3
train:
  max_epoch: 100
  lr: 0.1
  mile_stones: [150]
  train_bs: 4096
  num_steps: 10
