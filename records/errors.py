"""The errors that users see as one line, without a traceback."""


class HerdstreamError(Exception):
    """A failure whose message names its cause."""


class InputError(HerdstreamError, ValueError):
    """A file, row, message or setting that cannot be used. The message names the place."""
