"""The error that users are meant to see."""


class InputError(Exception):
    """Bad usage or an unreadable input. The message is one line that names the cause; the exit code is 2."""
