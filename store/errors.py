"""The error that reports a user's mistake."""


class DglsampError(ValueError):
    """Bad input or settings. The message names the cause and the remedy; the CLI shows it as it is."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the work at a point from which it can resume."""
