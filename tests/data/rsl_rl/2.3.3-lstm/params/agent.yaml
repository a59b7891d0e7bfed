algorithm:
  class_name: PPO
  learning_rate: 0.003
  num_mini_batches: 2
empirical_normalization: true
num_steps_per_env: 24
obs_groups:
  critic:
  - policy
  policy:
  - policy
policy:
  activation: lrelu
  actor_hidden_dims: &id001
  - 8
  class_name: ActorCriticRecurrent
  critic_hidden_dims: *id001
  init_noise_std: 0.5
  rnn_hidden_dim: 4
  rnn_num_layers: 2
  rnn_type: lstm
save_interval: 10
