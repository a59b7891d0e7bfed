algorithm:
  class_name: PPO
  learning_rate: 0.003
  num_mini_batches: 2
  rnd_cfg: null
num_steps_per_env: 24
obs_groups:
  critic:
  - policy
  policy:
  - policy
policy:
  activation: elu
  actor_hidden_dims: &id001
  - 8
  actor_obs_normalization: false
  class_name: ActorCriticRecurrent
  critic_hidden_dims: *id001
  critic_obs_normalization: false
  init_noise_std: 0.5
  noise_std_type: scalar
  rnn_hidden_dim: 4
  rnn_num_layers: 2
  rnn_type: gru
  state_dependent_std: true
save_interval: 10
