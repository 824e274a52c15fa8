"""The values in each record, for the judges that compare the elements of a walk."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from rimm_compiler.plan.base import Model, T

Rule = Literal["fixed", "never_falls", "never_rises", "never_gains", "never_loses"]
Role = Literal["key", "identity", "distinct", "unless_changed", Rule]
ColumnForm = Literal["number", "address", "text", "bytes"]


class Column(Model):
    """One value of a record, which takes its next `words` words. Only findings use `name`."""

    name: str
    role: Role
    form: ColumnForm
    words: Annotated[int, Field(strict=True, ge=1)]


def with_words(
    columns: Iterable[Column], words: Sequence[T]
) -> Iterator[tuple[Column, Sequence[T]]]:
    """Each column, and those of a record's `words` that are its own."""
    for column in columns:
        yield column, words[: column.words]
        words = words[column.words :]
