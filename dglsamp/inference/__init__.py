"""A trained model's exact outputs."""
