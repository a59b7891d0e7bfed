algorithm:
  class_name: Distillation
  gradient_length: 4
  learning_rate: 0.003
empirical_normalization: true
num_steps_per_env: 24
obs_groups:
  policy:
  - policy
  teacher:
  - policy
policy:
  activation: elu
  class_name: StudentTeacherRecurrent
  init_noise_std: 0.5
  rnn_hidden_dim: 4
  rnn_num_layers: 2
  rnn_type: gru
  student_hidden_dims: &id001
  - 8
  teacher_hidden_dims: *id001
save_interval: 10
