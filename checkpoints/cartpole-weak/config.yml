batch_size: 256
gae_lambda: 0.8
gamma: 0.98
n_envs: 8
n_epochs: 20
n_steps: 32
n_timesteps: 1024
policy: MlpPolicy
