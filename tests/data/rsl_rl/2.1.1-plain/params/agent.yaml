algorithm:
  class_name: PPO
  learning_rate: 0.003
  num_mini_batches: 2
empirical_normalization: false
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
  class_name: ActorCritic
  critic_hidden_dims: *id001
  init_noise_std: 0.5
save_interval: 10
