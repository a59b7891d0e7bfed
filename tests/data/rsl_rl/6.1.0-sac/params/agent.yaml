actor:
  activation: elu
  class_name: MLPModel
  distribution_cfg:
    action_range:
    - -2.0
    - 2.0
    class_name: SquashedGaussianDistribution
  hidden_dims: &id001
  - 8
  obs_normalization: true
algorithm:
  batch_size: 32
  class_name: SAC
  num_bins: 5
  num_warmup_transitions: 64
  replay_buffer_capacity: 9999
critic:
  activation: elu
  class_name: QMLPModel
  hidden_dims: *id001
  obs_normalization: true
num_steps_per_env: 24
obs_groups:
  actor:
  - policy
  critic:
  - policy
save_interval: 10
