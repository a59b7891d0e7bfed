"""Who is asking, whose workspace they get, and what they may do."""
