"""Steps all of a shard's environments at once, where Gymnasium's own Python is much of a step's cost.

Gymnasium still builds, resets and replays them. Each class here repeats one `step` method's arithmetic in
the same order and precision, so that its episodes are Gymnasium's bit for bit.
"""
