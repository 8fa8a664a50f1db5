"""Errors whose message is meant for the user.

OpboardError
├── BadInput            a file, option or result that cannot be used
└── ServerError
    ├── Unreachable     no answer, or a passing fault: worth another try
    └── Refused         the server said no, and would say so again
"""


class OpboardError(Exception):
    """The job could not be done. The command line prints the message and exits 2."""


class BadInput(OpboardError):
    pass


class ServerError(OpboardError):
    pass


class Unreachable(ServerError):
    pass


class Refused(ServerError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
