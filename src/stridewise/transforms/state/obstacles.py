"""Why a call cannot be replayed."""

OUTSIDE = "Do that outside the compiled function."


class Untraceable(BaseException):
    """The call must run eagerly. It is no `Exception`, so that the traced function lets it pass.

    One that `may_pass` is usual at a first call, as when a cache fills: it is told if it stays.
    """

    def __init__(self, cause: str, remedy: str = OUTSIDE, *, may_pass: bool = False) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.may_pass = cause, remedy, may_pass
