"""The errors that users are meant to read."""


class InputError(Exception):
    """Something the user gave us cannot be used. The message names the file and the cause; no traceback is shown."""


class NotFoundError(InputError):
    """No such belt, robot or target."""


class ConflictError(InputError):
    """A request that contradicts the state of the cell."""


class BadDataError(InputError):
    """Something that was pushed cannot be what it claims to be."""


class BusyError(InputError):
    """A queue is full. The same request will do a moment later."""


class StageLostError(InputError):
    """One of the cell's processes has died, or has not started yet."""
