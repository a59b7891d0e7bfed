"""One file per tab: its layout, what it shows for a place, and its actions."""
