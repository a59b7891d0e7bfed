"""The exit statuses."""

DONE = 0
GATE_MISSED = 1
BAD_INPUT = 2
FAILED = 3
INTERRUPTED = 130
