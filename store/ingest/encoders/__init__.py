"""From gaps, times and text to features. An encoder is fitted once, and is plain data in its block's description."""
