"""What a backend says when it cannot do something."""

from opboard.errors import OpboardError


class Unavailable(OpboardError):
    """This machine or build cannot run the backend. The message says what is missing."""


class Unsupported(Exception):
    """The backend lacks this operator or dtype."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
