"""The one error that users are meant to see."""


class A2E2Error(ValueError):
    """Bad input or set-up. The message names the cause, and commands print it with no traceback."""
