"""DGL block samplers, one file a method."""
