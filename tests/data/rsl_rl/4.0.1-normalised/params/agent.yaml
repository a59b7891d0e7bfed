actor:
  activation: swish
  class_name: MLPModel
  hidden_dims: &id001
  - 8
  init_noise_std: 0.5
  obs_normalization: true
  stochastic: true
algorithm:
  class_name: PPO
  learning_rate: 0.003
  num_mini_batches: 2
  rnd_cfg: null
critic:
  activation: swish
  class_name: MLPModel
  hidden_dims: *id001
  obs_normalization: true
num_steps_per_env: 24
obs_groups:
  actor:
  - policy
  critic:
  - policy
save_interval: 10
