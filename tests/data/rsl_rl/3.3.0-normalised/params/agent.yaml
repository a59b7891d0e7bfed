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
  activation: tanh
  actor_hidden_dims: &id001
  - 8
  - 6
  actor_obs_normalization: true
  class_name: ActorCritic
  critic_hidden_dims: *id001
  critic_obs_normalization: true
  init_noise_std: 0.5
  noise_std_type: log
  state_dependent_std: false
save_interval: 10
