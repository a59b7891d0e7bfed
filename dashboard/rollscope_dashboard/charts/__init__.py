"""Plotly figures as plain dictionaries, which are far quicker to build than validated objects."""
