"""Node features, from the stored columns to the table that a model reads."""
