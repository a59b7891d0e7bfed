"""What every format shares: finding checkpoints among files, their cards, questions and companions."""
