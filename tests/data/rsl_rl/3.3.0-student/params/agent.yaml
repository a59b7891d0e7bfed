algorithm:
  class_name: Distillation
  gradient_length: 4
  learning_rate: 0.003
num_steps_per_env: 24
obs_groups:
  policy:
  - policy
  teacher:
  - policy
policy:
  activation: elu
  class_name: StudentTeacher
  init_noise_std: 0.5
  noise_std_type: scalar
  state_dependent_std: false
  student_hidden_dims: &id001
  - 8
  student_obs_normalization: true
  teacher_hidden_dims: *id001
  teacher_obs_normalization: true
save_interval: 10
