import pytest

from rimm_compiler.plugins import load_catalog, load_plugin
from rimm_dsl.errors import RimmError
from rimm_firmware.plugins.generate import catalog_files
from rimm_firmware.plugins.guard import guard_plugin

RECURSIVE = "static int f(rimm_task *t, int n) { return n ? f(t, rimm_msr(t, n)) ^ f(t, 1) : 1; }"


@pytest.mark.parametrize(
    ("above", "body", "line", "words"),
    [
        ("static int calls;", "if (calls++) return 1;", 1, "`calls` is static state"),
        ("", "static int seen = 1; if (seen++) return 1;", 3, "`seen` is static state"),
        ("int puts(const char *);", 'puts("x");', 3, "`puts` is not part of the plugin API"),
        ("int helper(void) { return 1; }", "", 1, "make it static"),
        ("", '__asm__ volatile("wrmsr");', 3, "`wrmsr` is privileged"),
        ("", '__asm__ volatile("mov %cr3, %rax");', 3, "is privileged"),
        ("", '__asm__ volatile("rep outsb");', 3, "is privileged"),
        ("", '__asm__ volatile("vzeroupper");', 3, "AVX"),
        ("", "if (args->count) __builtin_trap();", 3, "traps"),
        ("", "char big[9000]; rimm_read(task, rimm_va(0), big, 9000);", 2, "bytes of stack"),
        ("", "char any[args->count]; rimm_read(task, rimm_va(0), any, 1);", 3, "variable length"),
        (RECURSIVE, "f(task, args->count);", 1, "`f` is recursive"),
        ("", "args->cuont;", 3, "no member named 'cuont'"),
        ("{% for n in range(5) %}// {{ n }}{{ '\\n' }}{% endfor %}", "oops;", 3, "'oops'"),
        ("", "{{ summary }}", 3, "'summary' is undefined"),
        ("", "{% if %}", 3, "Expected an expression"),
        ("", "{{ name.__class__.__mro__ }}", 3, "unsafe"),
        ("", '{% include "../outside" %}', 3, "not in the plugin's folder"),
    ],
)
def test_a_mistake_is_refused_at_its_line(write_plugin, above, body, line, words):
    folder = write_plugin(body, above)
    with pytest.raises(RimmError) as error:
        guard_plugin(load_plugin(folder))
    place = f"{folder}/probe.c.j2:{line}:"
    assert any(s.startswith(place) and words in s for s in error.value.cause.splitlines())


def test_a_mistake_in_an_included_part_names_that_part(write_plugin):
    folder = write_plugin('{% include "part.h.j2" %}', folder='a "quoted" földer')
    (folder / "part.h.j2").write_text("// fine\noops;\n")
    with pytest.raises(RimmError, match=r'"quoted" földer/part\.h\.j2:2:'):
        guard_plugin(load_plugin(folder))


def test_constant_tables_pass_and_sizes_are_reported(write_plugin):
    body = "char local[1000]; rimm_read(task, rimm_va(known[args->count % 2048]), local, 1000);"
    folder = write_plugin(body, "static const char known[2048] = {1, 2};")
    footprint = guard_plugin(load_plugin(folder))
    assert 2048 < footprint.code_bytes < 2500
    assert 1000 < footprint.stack_bytes < 1200


def test_a_change_to_one_plugin_changes_one_file(write_plugin):
    before = catalog_files(load_catalog([write_plugin()]))
    after = catalog_files(load_catalog([write_plugin("(void)args;")]))
    assert [name for name in after if after[name] != before[name]] == ["acme__probe.c"]
