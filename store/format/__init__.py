"""The files of a store, and how they are written. docs/store-format.md is the specification."""
