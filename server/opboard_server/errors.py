"""Errors that carry their HTTP status. The message is one line, and names the field at fault."""

from opboard.errors import OpboardError


class Problem(OpboardError):
    status = 400


class Unauthenticated(Problem):
    status = 401


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    status = 404


class Conflict(Problem):
    status = 409


class TooLarge(Problem):
    status = 413


class UnknownEncoding(Problem):
    status = 415


class Invalid(Problem):
    status = 422


class Unavailable(Problem):
    """The database is away or busy. Another try may succeed."""

    status = 503


class DiskFull(Unavailable):
    status = 507
