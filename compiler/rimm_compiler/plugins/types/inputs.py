"""What a call gives to the judge or the compile step. None of it is sent to the Inspector."""

from dataclasses import dataclass

from rimm_compiler.plugins.template import Encoder
from rimm_compiler.plugins.types.base import Options, ParameterType, Slot


@dataclass
class Input(ParameterType):
    name: str
    accepts: tuple[str, ...]
    doc: str

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return ()

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        """Only a default comes here."""
        if self.name != "path":
            raise ValueError(f"does not apply to the type `{self.name}`")
        if not isinstance(value, str):
            raise ValueError("must be a string")


TYPES = (
    Input("path", ("string",), "A file that the compiler reads"),
    Input("list", ("list", "string", "integer", "size"), "Strings or numbers"),
    Input("view", ("walk", "address", "list"), "A walk that the judge `same` compares with"),
)
