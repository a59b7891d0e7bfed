"""Hosted mode: strangers share one server, each in a workspace of their own."""
