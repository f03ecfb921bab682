"""The one exception that bad input raises."""


class EdgeAlignError(ValueError):
    """Input that cannot be used. The message is one line that names it, the cause and the way out."""
