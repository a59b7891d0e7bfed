"""SQLite and content-addressed files in one data folder."""
