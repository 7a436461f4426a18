"""The errors that reach users. Each message says what was wrong, where, and what to do."""


class SkerryError(Exception):
    """Something could not be done. The command line prints the message and exits."""

    exit_code = 1
    http_status = 409


class InvalidError(SkerryError):
    """A file or a request is wrong, and sending it again will not help."""

    exit_code = 2
    http_status = 422


class NotFoundError(InvalidError):
    """No job, cluster or artifact has that name."""

    http_status = 404


class UnreachableError(SkerryError):
    """No answer came in time. What was asked for may or may not have happened."""

    http_status = 503


class NeedsLoginError(UnreachableError):
    """A site refused our credentials, and only a person at a terminal can mend that."""


class UnauthorizedError(SkerryError):
    """The request has no token, or one that has expired or was revoked."""

    http_status = 401


class ForbiddenError(SkerryError):
    """The caller is known, and may not do this."""

    http_status = 403
