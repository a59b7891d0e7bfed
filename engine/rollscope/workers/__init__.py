"""Where work is done: processes, devices and Ray."""
