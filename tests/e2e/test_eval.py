"""`rimm eval`, and `rimm target` on a machine."""

import json
import os
import pty
import re
import select
import subprocess
from contextlib import closing

import pytest

import rimmkit
from harness import RIMM, rimm
from mock_node import MockNode
from rimm_compiler.loading import load_target
from rimm_dsl.diagnostics import CompileError
from rimm_firmware.wire import ENUMS
from waiting import until

pytestmark = pytest.mark.lab

MODULES = "list(@modules, link: module.list)"
TASKS = "list(@init_task + offsetof(task_struct.tasks), link: task_struct.tasks)"
PROCESSES = 'for p in /proc/[0-9]*; do read -r name <$p/comm && echo "${p#/proc/} $name"; done'


@pytest.fixture(scope="module")
def machine(kernel, snapshot):
    with rimmkit.evaluator(kernel, snapshot=snapshot, imports="linux-hooks") as opened:
        opened.define(f"let tasks = {TASKS}")
        yield opened


def guests_processes(node):
    lines = node.exec(f"{PROCESSES} 2>/dev/null; true").splitlines()
    return {int(pid): name for pid, name in (line.split(" ", 1) for line in lines)}


@pytest.mark.parametrize("which", ["node", "node_612"])
def test_it_lists_the_modules_and_processes_that_the_guest_does(request, which):
    node = request.getfixturevalue(which)
    place = ["--kernel", node.kernel, "--node", node.folder]
    node.exec("modprobe dummy")
    try:
        listed = [line.split() for line in node.exec("cat /proc/modules").splitlines()]
        shown = rimm("eval", MODULES, "--field", "module.name", *place, "--json").json
        assert shown == {"rows": [{"module.name": line[0]} for line in listed]}

        wanted = {"vfs_read": "vfs_read", "dummy_xmit": "dummy::dummy_xmit"}
        lines = node.exec(f"grep -wE '{'|'.join(wanted)}' /proc/kallsyms").splitlines()
        live = {wanted[name]: int(at, 16) for at, _, name, *_ in map(str.split, lines)}
        queries = [*(hex(live[name] + 3) for name in wanted.values()), *wanted.values()]
        answers = rimm("target", *queries, *place, "--json").json["answers"]
        found = [answer["symbols"][0] for answer in answers]
        assert [(one["name"], one["at"]) for one in found[:2]] == [(x, 3) for x in wanted.values()]
        assert [int(one["address"], 16) for one in found] == [live[x] for x in wanted.values()] * 2
    finally:
        node.exec("rmmod dummy")

    with rimmkit.evaluator(node.kernel, node=node.folder) as machine:

        def while_nothing_comes_or_goes():
            before = guests_processes(node)
            rows = machine.eval(TASKS, ["task_struct.pid", "task_struct.comm"]).rows
            after = guests_processes(node)
            # Each listing has the shell that made it.
            stayed = {pid: after[pid] for pid in before.keys() & after.keys()}
            ours = dict(tuple(row.values()) for row in rows)
            return ours.keys() == stayed.keys() and (ours, stayed)

        ours, theirs = until(while_nothing_comes_or_goes)
    assert len(ours) > 20 and next(iter(ours)) == 1
    # /proc spells out the long name of a kernel thread, and adds a worker's work.
    assert [pid for pid, name in ours.items() if not theirs[pid].startswith(name)] == []


def test_values_have_their_types_and_addresses_their_symbols(machine, kernel):
    target = load_target(kernel)
    slide = int(machine.node.kernel_base, 16) - target.link_base
    init_task = target.symbols.address("init_task") + slide
    assert machine.eval("@init_task + 8").to_json() == {
        "value": hex(init_task + 8),
        "symbol": "init_task+0x8",
    }
    for expression, symbol in [
        ("@_stext", "_stext"),
        ("deref(@init_task, task_struct.cred)", "init_cred"),
        ("@dummy::dummy_xmit + 2", "dummy::dummy_xmit+0x2"),
        ("@dummy::dummy_netdev_ops", "dummy::dummy_netdev_ops"),
        ("address(0x1000)", None),
    ]:
        assert machine.eval(expression).to_json()["symbol"] == symbol
    for expression, value in [
        ('[1 - 2, 4KiB, "a", 30s, has(@nothing_at_all)]', [-1, 4096, "a", 30_000, False]),
        ("any(tasks, where: task_struct.pid == 1)", True),
        ("value(@modprobe_path, text: 256)", "/sbin/modprobe"),
        (
            "@init_task .. @init_task + 16",
            {"start": init_task, "end": init_task + 16, "length": 16},
        ),
    ]:
        assert machine.eval(expression).value == value
    assert [(row["cpu"], row["value"] & 1) for row in machine.eval("cr0").rows] == [(0, 1), (1, 1)]
    assert set(machine.eval("msr(0xC0000082)").symbols.values()) == {"entry_SYSCALL_64"}
    assert len({row["value"] for row in machine.eval("percpu(@gdt_page)").rows}) == 2
    assert len(machine.eval("memory(@idt_table, length: 8KiB)").rows) == 2
    assert [row["offset"] for row in machine.eval("list_head").rows] == [0, 0, 8]
    assert len(machine.eval("module_code").rows) == len(machine.eval("listed_modules").rows)


def test_a_struct_shows_every_member_as_its_type_says(machine):
    (task,) = machine.eval("objects(@init_task, of: task_struct)").rows
    assert (task["task_struct.comm"], task["task_struct.prio"]) == ("swapper/0", 120)
    assert task["task_struct.numa_preferred_nid"] == -1
    assert task["task_struct.tasks"].keys() == {"next", "prev"}
    assert task["task_struct.real_parent"] == machine.eval("@init_task").value
    fields = {
        "task_struct.cred.uid": 0,
        "task_struct.nsproxy.uts_ns.name.sysname": "Linux",
        "task_struct.mm.exe_file.f_path.dentry.d_name.name": None,
        "task_struct.pid == 0": True,
    }
    assert machine.eval("@init_task", fields).rows == [fields]
    (row,) = machine.eval(f'filter({MODULES}, module.name == "dummy")', "module.state").rows
    assert row["module.state"].name == "MODULE_STATE_LIVE"


def test_wide_and_nested_rows_stay_with_their_elements(machine):
    narrow = machine.eval("tasks", ["task_struct.pid", "task_struct.real_parent.pid"]).rows
    wide = machine.eval("tasks", ["task_struct.se", "task_struct.signal.rlim", *narrow[0]]).rows
    assert [{name: row[name] for name in narrow[0]} for row in wide] == narrow
    children = "list(tasks.children, each: tasks, link: task_struct.sibling)"
    nested = machine.eval(children, ["task_struct.pid", "tasks.pid"]).rows
    pairs = [sorted(tuple(row.values()) for row in rows) for rows in (nested, narrow)]
    assert pairs[0] == [pair for pair in pairs[1] if pair[1]] != []
    twice = machine.eval("objects([@init_task, @init_task], of: task_struct)", "task_struct.pid")
    assert twice.rows == [{"task_struct.pid": 0}] * 2


def test_what_cannot_be_read_is_a_problem_and_never_a_value(machine):
    for expression in ("deref(address(0x1000))", "count(list(address(0x1000), link: module.list))"):
        result = machine.eval(expression)
        assert (result.value, result.exit_status) == (None, 2) and "unmapped" in result.problems[0]
    partly = machine.eval("[@init_task, address(0x1000)]", "task_struct.pid")
    assert (partly.to_json()["rows"], partly.exit_status) == ([{"task_struct.pid": 0}], 2)
    assert "not loaded" in machine.eval("@loop::loop_mq_ops").problems[0]


@pytest.mark.parametrize(
    ("expression", "fields", "says"),
    [
        ("", [], "expected one expression"),
        ("1 check a { }", [], "expected one expression"),
        ("init_task", [], "`@init_task`"),
        ("@gdt_page", [], "percpu(@gdt_page)"),
        ("module.name == 1", [], "--field"),
        ("module_code()", [], "rimm scan"),
        ("1 + memory(@_stext, length: 8)", [], "is a primitive"),
        ("tasks", ["module.name"], "visits no `module`"),
        ("tasks", ["task_struct.comn"], "`comm`"),
        ('"text"', ["module.name"], "a walk or an address"),
    ],
)
def test_a_mistake_says_what_to_do(machine, expression, fields, says):
    with pytest.raises(CompileError) as raised:
        machine.eval(expression, fields)
    assert says in raised.value.cause


def test_a_node_shows_only_what_its_firmware_reveals(tmp_path, kernel, snapshot):
    def revealing(*kinds):
        mask = sum(ENUMS["reveal"][x] for x in ("registers", "msrs", "translations", *kinds))
        return closing(MockNode(tmp_path / str(mask), snapshot, "--reveals", str(mask)))

    fields = ["task_struct.prio", "task_struct.comm", "task_struct.nsproxy.uts_ns.name.sysname"]
    with revealing("pointers") as node, rimmkit.evaluator(kernel, node=node.folder) as machine:
        result = machine.eval("@init_task", fields)
        assert list(result.rows[0].values()) == [120, None, None]
        assert result.exit_status == 2 and "`labels`" in result.problems[0]
    with revealing() as node, rimmkit.evaluator(kernel, node=node.folder) as machine:
        result = machine.eval("@init_task", fields)
        assert (result.rows, result.exit_status) == ([], 2) and "firmware" in result.problems[0]
        assert machine.eval("read(@jiffies)").value is None
        assert machine.eval("cr0").exit_status == 0


def test_lines_from_a_pipe_go_on_after_a_mistake(kernel, snapshot):
    lines = [
        f"\ufefflet all = {MODULES}",
        "let all = @nothing_at_all",
        "",
        "import linux-hooks as hooks",
        'filter(all, module.name != " --field x") --field module.name == "dummy"',
        "count(hooks.listed_modules) > 0",
    ]
    command = [RIMM, "eval", "--kernel", kernel, "--snapshot", snapshot, "--json"]
    done = subprocess.run(command, input="\r\n".join(lines), capture_output=True, text=True)
    rows, count = map(json.loads, done.stdout.splitlines())
    assert {'module.name == "dummy"': True} in rows["rows"] and count == {"value": True}
    assert done.returncode == 2 and "no symbol `nothing_at_all`" in done.stderr


def test_completion_knows_the_kernel_the_language_and_the_packs(machine):
    for line, word in [
        ("@init_tas", "init_task"),
        ("@dummy::dummy_xm", "dummy_xmit"),
        ("list(@modules, link: module.li", "list"),
        ("tasks --field task_str", "task_struct"),
        ("offs", "offsetof"),
        ("ms", "msr"),
        ("count(task", "tasks"),
        ("listed_m", "listed_modules"),
        ("import linux", "linux-core"),
    ]:
        assert word in [found.text for found in machine.complete(line)], line


@pytest.mark.parametrize("ending", ["Ctrl-D", "SIGTERM"])
def test_the_prompt_completes_with_tab_and_ends_when_told(kernel, snapshot, ending):
    ours, theirs = pty.openpty()
    command, shown = [RIMM, "eval", "--kernel", kernel, "--snapshot", snapshot], bytearray()
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 4096))
        return text in shown

    def typed():
        """The terminal's text, in which a completion comes as the letters that it adds."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown.decode(errors="replace"))

    with subprocess.Popen(command, env=env, start_new_session=True, **streams) as prompt:
        try:
            until(lambda: shows(b"rimm>"))
            os.write(ours, b"value(@modprobe_pa\t")
            until(lambda: shows(b"") and "@modprobe_path" in typed())
            os.write(ours, b", text: 256)\r")
            until(lambda: shows(b"/sbin/modprobe") and b"rimm>" in shown.rpartition(b"/sbin/")[2])
            os.write(ours, b"\x04") if ending == "Ctrl-D" else prompt.terminate()
            until(lambda: shows(b"") and prompt.poll() is not None)
        finally:
            prompt.kill()
            os.close(ours)
            os.close(theirs)
    assert (prompt.returncode == 0) == (ending == "Ctrl-D") and b"Traceback" not in shown


def test_scan_test_and_eval_take_a_pack_from_the_lock_file(tmp_path, kernel, snapshot, monkeypatch):
    (pack := tmp_path / "locked").mkdir()
    (project := tmp_path / "project").mkdir()
    (pack / "pack.toml").write_text('[pack]\nname = "locked"\nversion = "1.0.0"\n')
    (pack / "checks.rimm").write_text(
        "export let flag = bit(16)\n"
        "check protected { measure register(cr0, mask: flag) expect flag }\n"
        'test "seen" { tamper register(cr0, clear: flag) expect protected changed }\n'
    )
    registry, place = tmp_path / "registry", {"cwd": project, "env": {"RIMM_KEYS": tmp_path / "k"}}
    rimm("registry", "init", registry, **place)
    rimm("publish", pack, "--registry", registry, **place)
    rimm("add", "locked", "--registry", registry, "--root", registry / "root.json", **place)
    monkeypatch.chdir(project)
    calls = [
        lambda: rimmkit.scan("locked", kernel, snapshot=snapshot).exit_status == 0,
        lambda: rimmkit.test("locked", kernel, snapshots=snapshot).exit_status() == 0,
        lambda: rimmkit.eval("flag", kernel, snapshot=snapshot, imports="locked").value == 1 << 16,
    ]
    assert [call() for call in calls] == [True] * 3

    (installed,) = project.glob("rimm_packs/*/checks.rimm")
    installed.chmod(0o644)
    installed.write_text(installed.read_text().replace("16", "18"))
    for call in calls:
        with pytest.raises(rimmkit.RimmError, match=r"rimm\.lock"):
            call()
