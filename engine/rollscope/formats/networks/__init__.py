"""The layers that formats assemble their policies from, on NumPy or on a torch device."""
