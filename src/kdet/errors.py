"""The error that a user's input causes."""


class KdetError(Exception):
    """Something in the input is wrong. The message names the place, the cause and the fix."""
