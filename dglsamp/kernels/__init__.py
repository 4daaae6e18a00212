"""The primitives under the samplers and the operators, for the CPU and for devices."""
