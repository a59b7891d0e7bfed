"""From stored episodes to answers: summaries, gates, comparisons, experiments and sweeps."""
