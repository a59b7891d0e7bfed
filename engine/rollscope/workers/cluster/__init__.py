"""Plays shards on a Ray cluster. Only `actors` and `node` import Ray, which is an optional extra."""
