params:
  algo:
    name: sac
  config:
    actor_lr: 0.003
    alpha_lr: 0.005
    batch_size: 32
    critic_lr: 0.003
    critic_tau: 0.005
    device: cpu
    device_name: cpu
    env_name: Pendulum-v1
    gamma: 0.99
    init_alpha: 1
    learnable_temperature: true
    max_epochs: 20
    name: agent
    normalize_input: false
    num_actors: 4
    num_steps_per_episode: 4
    num_warmup_steps: 2
    replay_buffer_size: 9999
    reward_shaper:
      scale_value: 0.1
    save_best_after: 1
    save_frequency: 15
    score_to_win: 1000000.0
    torch_compile: false
  load_checkpoint: false
  model:
    name: soft_actor_critic
  network:
    log_std_bounds:
    - -4
    - 1
    mlp:
      activation: relu
      d2rl: false
      initializer:
        name: default
      units:
      - 8
      - 6
    name: soft_actor_critic
    separate: true
    space:
      continuous: null
  seed: 1
