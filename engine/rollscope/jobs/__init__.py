"""From a request to stored episodes: plan, queue, progress, cancel and resume."""
