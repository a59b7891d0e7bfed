"""Reads how a network is played from the script that lies with its weights, without running that."""
