"""The error that every part raises when it cannot do the job."""


class RimmError(Exception):
    """A failure with a cause and, where there is one, a cure. `rimm` exits 2 on it."""

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(f"{cause}\n{cure}" if cure else cause)
        self.cause = cause
        self.cure = cure
