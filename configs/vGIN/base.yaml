# GOOD's settings.
pipeline: PluginPipeline
model:
  model_name: vGIN
  dim_hidden: 300
  dropout_rate: 0.5
  global_pool: mean
