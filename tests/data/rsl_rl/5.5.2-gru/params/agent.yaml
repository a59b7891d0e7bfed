actor:
  activation: elu
  class_name: RNNModel
  distribution_cfg:
    class_name: GaussianDistribution
    init_std: 0.5
    std_type: log
  hidden_dims: &id001
  - 8
  obs_normalization: false
  rnn_hidden_dim: 4
  rnn_num_layers: 2
  rnn_type: gru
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
