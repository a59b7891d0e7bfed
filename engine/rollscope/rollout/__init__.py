"""The batched episode loop, its shards, and the processes that play them."""
