"""The one error that a user can cause."""


class UserError(Exception):
    """Bad input or usage. The command line prints it as one line and exits with 2."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message} {hint}".rstrip())
