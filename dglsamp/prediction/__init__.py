"""`dglsamp.predict`: from a run to a table of answers."""
