actor:
  activation: elu
  class_name: MLPModel
  distribution_cfg:
    action_range:
    - -0.5
    - 1.0
    class_name: BetaDistribution
  hidden_dims: &id001
  - 8
  obs_normalization: false
algorithm:
  class_name: PPO
  learning_rate: 0.003
  num_mini_batches: 2
  rnd_cfg: null
critic:
  activation: elu
  class_name: MLPModel
  hidden_dims: *id001
  obs_normalization: false
num_steps_per_env: 24
obs_groups:
  actor:
  - policy
  critic:
  - policy
save_interval: 10
