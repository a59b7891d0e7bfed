seed: 0
models:
  separate: true
  policy:
    class: GaussianMixin
    initial_log_std: -0.5
    network: &id001
    - name: net
      input: OBSERVATIONS
      layers:
      - 8
      - 6
      activations: elu
    output: tanh(ACTIONS)
  value:
    class: DeterministicMixin
    network: *id001
    output: ONE
memory:
  class: RandomMemory
  memory_size: -1
agent:
  class: PPO
  rollouts: 40
  mini_batches: 1
  learning_rate: 0.003
  observation_preprocessor: RunningStandardScaler
  observation_preprocessor_kwargs:
    clip_threshold: 1.5
trainer:
  class: SequentialTrainer
  timesteps: 400
  headless: true
