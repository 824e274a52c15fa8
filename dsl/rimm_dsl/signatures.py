"""The signatures of functions, primitives and tampers, and matching a call against one."""

from dataclasses import dataclass

from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Label, SourceError, choose_from

_ALIASES = {"number": ("integer", "size"), "place": ("address", "integer")}


@dataclass(frozen=True)
class Parameter:
    """No `types` means any. With `choices`, the argument may be one of them as a bare word."""

    name: str
    types: tuple[str, ...] = ()
    required: bool = True
    choices: tuple[str, ...] = ()
    doc: str = ""


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    doc: str = ""

    @classmethod
    def parse(cls, text: str, doc: str = "") -> "Signature":
        """From `name(a: address | range, b?: number, mode?: 'fast' | 'slow', c)`."""
        name, _, inside = text.rstrip(")").partition("(")
        parameters = []
        for part in filter(None, map(str.strip, inside.split(","))):
            label, _, annotation = part.partition(":")
            options = [option.strip() for option in annotation.split("|") if option.strip()]
            choices = tuple(option.strip("'") for option in options if option[0] == "'")
            types = [t for x in options if x[0] != "'" for t in _ALIASES.get(x, (x,))]
            types += ["string", "register"] if choices else []
            kinds = tuple(dict.fromkeys(types))
            parameters.append(Parameter(label.rstrip("?"), kinds, label[-1] != "?", choices))
        return cls(name, tuple(parameters), doc)

    @classmethod
    def of(cls, function: syntax.Function) -> "Signature":
        parameters = (Parameter(x.name.text, required=not x.default) for x in function.parameters)
        return cls(function.name.text, tuple(parameters))

    def __str__(self) -> str:
        def shown(parameter: Parameter) -> str:
            kinds = " | ".join(parameter.choices or parameter.types)
            return parameter.name + "?" * (not parameter.required) + (kinds and f": {kinds}")

        return f"{self.name}({', '.join(map(shown, self.parameters))})"

    def match(self, call: syntax.Call) -> dict[Parameter, syntax.Expression]:
        """The expression that the call gives for each parameter."""
        usage = f"the signature is `{self}`"
        by_name = {parameter.name: parameter for parameter in self.parameters}
        given: dict[Parameter, syntax.Expression] = {}
        named = False
        for position, argument in enumerate(call.arguments):
            if argument.name:
                named, name = True, argument.name.text
                if name not in by_name:
                    message = f"`{self.name}` has no parameter `{name}`"
                    help = choose_from(name, by_name) or usage
                    raise SourceError(Code.BAD_ARGUMENT, message, argument.name.span, help=help)
                parameter = by_name[name]
            elif named or position >= len(self.parameters):
                message = f"too many arguments for `{self.name}`"
                if named:
                    message = "an argument without a name cannot follow one with a name"
                raise SourceError(Code.BAD_ARGUMENT, message, argument.span, help=usage)
            else:
                parameter = self.parameters[position]
            if parameter in given:
                also = [Label(given[parameter].span, "first given here")]
                message = f"`{parameter.name}` is given twice"
                raise SourceError(Code.BAD_ARGUMENT, message, argument.span, also=also)
            given[parameter] = argument.value
        for parameter in self.parameters:
            if parameter.required and parameter not in given:
                message = f"`{self.name}` needs `{parameter.name}`"
                raise SourceError(Code.BAD_ARGUMENT, message, call.span, help=usage)
        return given
