"""Files of settings that decide how a policy is played, in the vocabulary of RL Zoo's `config.yml`."""
