seed: 0
models:
  separate: true
  policy:
    class: GaussianMixin
    input_shape: Shape.STATES
    output_shape: Shape.ACTIONS
    hiddens:
    - 8
    - 6
    hidden_activation:
    - leaky_relu
    - leaky_relu
    output_activation: tanh
    output_scale: 1.5
  value:
    class: DeterministicMixin
    network:
    - name: net
      input: STATES
      layers:
      - 8
      - 6
      activations: elu
    output: ONE
memory:
  class: RandomMemory
  memory_size: -1
agent:
  class: PPO
  rollouts: 40
  mini_batches: 1
  learning_rate: 0.003
  state_preprocessor: RunningStandardScaler
  state_preprocessor_kwargs:
    clip_threshold: 1.5
trainer:
  class: SequentialTrainer
  timesteps: 400
  headless: true
