buffer_size: 20000
gamma: 0.95
learning_rate: 0.001
learning_starts: 1000
n_envs: 1
n_timesteps: 4800
normalize: true
policy: MultiInputPolicy
policy_kwargs:
  net_arch:
  - 64
  - 64
  use_sde: false
replay_buffer_class: HerReplayBuffer
