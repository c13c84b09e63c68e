# GOOD's settings.
pipeline: PluginPipeline
model:
  model_name: GIN
  dim_hidden: 300
  dropout_rate: 0.5
  global_pool: mean
