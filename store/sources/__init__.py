"""Readers for the files that users bring, one file a layout."""
