algorithm:
  class_name: Distillation
  gradient_length: 4
  learning_rate: 0.003
num_steps_per_env: 24
obs_groups:
  student:
  - policy
  teacher:
  - policy
save_interval: 10
student:
  activation: elu
  class_name: MLPModel
  distribution_cfg:
    class_name: GaussianDistribution
    init_std: 0.5
    std_type: scalar
  hidden_dims:
  - 8
  obs_normalization: true
teacher:
  activation: elu
  class_name: MLPModel
  distribution_cfg:
    class_name: GaussianDistribution
    init_std: 0.5
    std_type: scalar
  hidden_dims:
  - 8
  obs_normalization: true
