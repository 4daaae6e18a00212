"""The partitioned Arrow store: its format, reader and writer. Imports neither torch nor DGL."""
