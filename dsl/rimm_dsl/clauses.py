"""The clauses that each kind of block may hold, with the text that editors and the docs show."""

from typing import Literal, get_args

Severity = Literal["info", "low", "medium", "high", "critical"]
BaselineScope = Literal["auto", "boot", "node", "kernel"]
EscalationScope = Literal["node", "fleet"]
CheckStatus = Literal["changed", "unchanged", "error", "skipped"]
TriggerStatus = Literal["detected", "clear", "error"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
BASELINE_SCOPES: tuple[BaselineScope, ...] = get_args(BaselineScope)
ESCALATION_SCOPES: tuple[EscalationScope, ...] = get_args(EscalationScope)
CHECK_STATUSES: tuple[CheckStatus, ...] = get_args(CheckStatus)
TRIGGER_STATUSES: tuple[TriggerStatus, ...] = get_args(TriggerStatus)

_CONDITIONAL = {
    "when": "A condition. Where it is false, the block is skipped.",
    "otherwise": "The reason to report when `when` is false.",
}
_DESCRIBED = {
    "title": "One line that says what holds on a healthy machine.",
    "description": "What is measured, and why it matters.",
    "severity": "`info`, `low`, `medium` (the default), `high` or `critical`.",
    "tags": "A list of strings, such as ATT&CK techniques.",
    "references": "A list of strings that say where to read more.",
    "false_positives": "A list of the known harmless causes of a finding.",
    "every": "How often it runs. The default is `60s`.",
    "on": "`on demand`: it has no schedule.",
    **_CONDITIONAL,
}

CLAUSES = {
    "check": {
        "measure": "The call of a primitive. The one required clause.",
        "expect": "The allowed value, range or string, or a list of them, in place of a baseline.",
        "unless": "A condition under which a value that `expect` does not allow is no finding.",
        "baseline": "How long a baseline lasts: `boot`, `node`, `kernel` or `auto`.",
        "initially": "A condition that must hold before a value may become the baseline.",
        "sample": "The share of granules to measure each time, from `1%` to `100%`.",
        "granule": "The bytes under one digest: a power of two from 16 to `1MiB`.",
        "settle": "How long a mismatch in live state must last before it counts, up to `1m`.",
        "priority": "From 0 (the default) to 1000. Higher runs first.",
        "message": "What a finding says, with placeholders such as `{label}` and `{found}`.",
        **_DESCRIBED,
    },
    "trigger": {
        "detect": "Checks joined by `or`, `and` and parentheses. The one required clause.",
        "escalate": "`escalate CHECK on fleet for 10m`: run it sooner and more often for a time.",
        **_DESCRIBED,
    },
    "test": {
        "given": "`given module`, `given file` or `given run`, and a string: set the scene first.",
        "tamper": "A change to make, and to undo afterwards.",
        "expect": "`expect CHECK changed` or `expect TRIGGER detected`, and the other statuses.",
        "on": "`on snapshot`: a running kernel would not survive the tamper, so `--live` skips it.",
        **_CONDITIONAL,
    },
}

GIVENS = {
    "module": "Loads a module of the kernel.",
    "file": "Copies a file of the pack into the guest.",
    "run": "Runs a shell command as root in the guest.",
}

REPEATABLE = {"check": (), "trigger": ("escalate",), "test": ("given", "tamper", "expect")}
