"""What acts: the protocol of a policy, and the networks that formats assemble theirs from."""
