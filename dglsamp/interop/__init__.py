"""The bridge to DGL. No other package uses DGL's private names."""
