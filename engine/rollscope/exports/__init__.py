"""Runs as files for other programs, and for another Rollscope."""
