"""Videos and traces, made on demand by replaying an episode's actions."""
