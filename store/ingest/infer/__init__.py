"""Fills in what a schema leaves open: from an exact usual name, or from what a whole column proves."""
