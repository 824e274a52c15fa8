"""Symbols are known by the names that they have in the kernel's source."""

from rimm_compiler.target.symbols import Entry, SymbolTable


def test_the_number_that_link_time_optimisation_adds_is_dropped():
    names = ["kprobe_table.llvm.1234567890", "probe.llvm.77", "probe", "probe.cold"]
    symbols = SymbolTable.of_image([Entry(16 * n, "d", x) for n, x in enumerate(names)], [])
    assert symbols.address("kprobe_table") == 0
    assert [symbol.address for symbol in symbols.lookup("probe")] == [16, 32]
    assert symbols.address("probe.cold") == 48
