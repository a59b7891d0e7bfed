"""The web server: starting it, and its routes beside the page."""
