"""`rimm check`, `compile`, `inspect` and `fmt`, as a user runs them."""

from harness import rimm
from rimm_compiler.api import Bundle

PACK = """check idt { measure memory(@idt_table, length: 4KiB) }

check old_layout {
  when has(module.core_layout)
  measure register(idtr)
}
"""


def test_check_reports_several_faults_with_their_places(tmp_path):
    (tmp_path / "a.rimm").write_text("check a { measure memry(1) }\ncheck b { severity urgent }\n")
    assert "--> a.rimm:1:19" in rimm("check", "a.rimm", cwd=tmp_path, status=1).stderr
    found = rimm("check", "a.rimm", "--json", cwd=tmp_path, status=1).json["diagnostics"]
    places = [(x["code"], x["file"], x["line"], x["column"]) for x in found]
    assert places == [
        ("E305", "a.rimm", 1, 19),
        ("E402", "a.rimm", 2, 7),
        ("E201", "a.rimm", 2, 20),
    ]


def test_warnings_fail_only_a_strict_check(tmp_path):
    (tmp_path / "a.rimm").write_text("let unused = 1\n")
    assert "warning[W604]" in rimm("check", tmp_path / "a.rimm").stderr
    rimm("check", tmp_path / "a.rimm", "--strict", status=1)


def test_a_pack_that_is_not_there_is_status_2():
    assert "did you mean `linux-core`" in rimm("check", "linux-cor", status=2).stderr


def test_compile_then_inspect(tmp_path, kernel):
    source, first, second = tmp_path / "a.rimm", tmp_path / "1", tmp_path / "2"
    source.write_text(PACK)
    for seed, output in enumerate((first, second)):
        rimm("compile", source, "--kernel", kernel, "-o", output, env={"PYTHONHASHSEED": seed})
    assert first.read_bytes() == second.read_bytes()
    assert "One sweep on 8 CPUs: 9 Tasks, 4 KiB" in rimm("inspect", first, "--cpus", 8).stdout

    assert (
        "not a Bundle" in rimm("compile", source, "--kernel", kernel, "-o", source, status=2).stderr
    )
    source.write_text("check a { measure memory(@idt_table, length: 0) }")
    assert "E303" in rimm("compile", source, "--kernel", kernel, "-o", first, status=1).stderr
    assert first.read_bytes() == second.read_bytes()


def test_several_kernels_give_a_matrix_and_a_bundle_each(tmp_path, kernel, kernel_612):
    (tmp_path / "a.rimm").write_text(PACK)
    kernels = ["--kernel", kernel, "--kernel", kernel_612]
    done = rimm("compile", tmp_path / "a.rimm", *kernels, "-o", tmp_path / "out")
    assert ["old_layout", "ok", "skipped"] in [line.split() for line in done.stdout.splitlines()]
    plans = [Bundle.read(path).plan for path in (tmp_path / "out").iterdir()]
    assert len({plan["target"]["id"] for plan in plans}) == 2


def test_fmt_keeps_how_a_file_was_saved_and_leaves_a_broken_one(tmp_path):
    untidy, broken = tmp_path / "a.rimm", tmp_path / "b.rimm"
    untidy.write_bytes(b"\xef\xbb\xbflet a=1 # c\r\n")
    assert "+let a = 1  # c" in rimm("fmt", "--check", tmp_path, status=1).stdout
    assert untidy.read_bytes() == b"\xef\xbb\xbflet a=1 # c\r\n"
    broken.write_bytes(b"let  b =")
    assert "E101" in rimm("fmt", tmp_path, status=1).stderr
    assert untidy.read_bytes() == b"\xef\xbb\xbflet a = 1  # c\r\n"
    assert broken.read_bytes() == b"let  b ="
    rimm("fmt", "--check", untidy)
