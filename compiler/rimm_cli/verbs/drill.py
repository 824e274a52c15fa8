"""`rimm drill`."""

from rimm_cli.help import EXAMPLE, Verb
from rimm_cli.options import Json
from rimm_cli.rimmd_verbs import borrows, forward, hand_over, help_of

app = Verb(help_of("drill"))

_KINDS = {
    "memory": (
        "Change virtual memory. WHAT is an address, which may use symbols.",
        "'@sys_call_table + 8*163' --xor 1",
    ),
    "physical": ("Change physical memory. WHAT is an address.", "0x1000000"),
    "register": (
        "Change a register of one CPU. WHAT is cr0, cr4, efer, idtr, gdtr, dr7 and so on.",
        "cr4 --clear 'bit(20)' --cpu 1",
    ),
    "msr": ("Change an MSR of one CPU. WHAT is its index.", "0xC0000082 --cpu 1"),
    "page": (
        "Change the last-level page-table entry that maps the address WHAT.",
        "@idt_table --set 'bit(1)'",
    ),
}


def _add(kind: str, summary: str, example: str) -> None:
    more = "With no change given, it shows the value."
    help = f"{summary}\n\n{more}\n\n{EXAMPLE}rimm drill {kind} node {example}"

    @app.command(kind, help=help)
    @borrows("drill make", without=["kind"])
    def command(as_json: Json = False, **options: object) -> None:
        hand_over("drill make", as_json, kind=kind, **options)


for _kind, _words in _KINDS.items():
    _add(_kind, *_words)
forward(app, "drill list", "drill undo")
