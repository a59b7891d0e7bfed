"""Results as sections of HTML, for the page and the report alike."""
