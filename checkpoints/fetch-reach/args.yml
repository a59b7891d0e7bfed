algo: sac
env: FetchReach-v4
seed: 0
