"""Every diagnostic's code. A code keeps its meaning for ever; `W` codes are lints."""

from enum import Enum


class Code(Enum):
    SYNTAX = "E101", "The text does not follow the grammar."
    BAD_LITERAL = "E102", "A number, unit, string or symbol is written wrongly."
    LIMIT = "E103", "The input is past one of the language's limits."
    ENCODING = "E104", "A file is not UTF-8 text."

    UNKNOWN_NAME = "E201", "A name is not defined."
    DUPLICATE = "E202", "A name or a clause is given twice."
    CYCLE = "E203", "A definition or an import depends on itself."
    BAD_IMPORT = "E204", "An import cannot be loaded."
    BAD_MANIFEST = "E205", "`pack.toml` is not valid."
    REQUIREMENT = "E206", "The pack needs a language, plugin or pack version that is not here."

    TYPE_MISMATCH = "E301", "A value has the wrong type."
    BAD_VALUE = "E302", "A value has the right type and cannot be used."
    EMPTY_RANGE = "E303", "A range holds no bytes, so measuring it would prove nothing."
    NOT_CONSTANT = "E304", "A value is needed at compile time and known only during a scan."
    UNKNOWN_FUNCTION = "E305", "No function, primitive or tamper has this name."
    BAD_ARGUMENT = "E306", "A call has an unknown, repeated, surplus or missing argument."

    UNKNOWN_CLAUSE = "E401", "A block holds a clause that does not belong in it."
    MISSING_CLAUSE = "E402", "A block lacks a clause that it needs."
    CLAUSE_CONFLICT = "E403", "A clause does not go with another, or with the primitive."
    UNKNOWN_CHECK = "E404", "A trigger or test names a Check that does not exist."

    MISSING_SYMBOL = "E501", "The kernel has no such symbol."
    AMBIGUOUS_SYMBOL = "E502", "The kernel has several symbols of this name."
    MISSING_TYPE = "E503", "The kernel has no such type or field."
    TARGET = "E504", "The kernel image lacks something that the Check needs."
    SKIPPED_EVERYWHERE = "E505", "A Check is skipped on every kernel given."

    UNMASKED_CR4 = "W601", "CR4 is measured whole, and some of its bits change on a healthy kernel."
    WRITABLE_BASELINE = "W602", "A baseline covers data that the kernel may write."
    DEAR_CHECK_FIRST = "W603", "A trigger runs its dear Check before a cheap one."
    UNUSED_LET = "W604", "A `let` is never used."
    NEVER_RUNS = "W605", "An `on demand` Check is in no trigger."
    UNKNOWN_PATCH_SITES = "W606", "The kernel patches its code in a way that is not known."
    TEST_DOES_NOT_FIT = "W607", "A test needs something that the kernel lacks."

    def __init__(self, number: str, summary: str) -> None:
        self.number = number
        self.summary = summary

    @property
    def slug(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def severity(self) -> str:
        return "warning" if self.number.startswith("W") else "error"
