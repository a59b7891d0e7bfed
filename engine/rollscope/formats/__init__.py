"""One module or folder for each framework whose files can be read."""
