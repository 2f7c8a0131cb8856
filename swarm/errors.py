"""The errors that users can act on. Each message is one line: the cause, then what to do about it."""


class SwarmError(Exception):
    """The base of every expected failure. The programs print it without a traceback."""


class ModelError(SwarmError):
    """The model is missing, damaged, or uses something that is not implemented."""


class InputError(SwarmError, ValueError):
    """An option, prompt or conversation cannot be used as given."""


class WorkerError(SwarmError):
    """A worker cannot be reached, refused the job, or was lost."""


class BusyError(SwarmError):
    """Too many calls are waiting already."""
