"""`unique`, `group`, `track`, `descendants` and relations between fields, on a real kernel."""

import pytest

from rimm_compiler import api
from rimm_dsl.formatter import format_source

PRELUDE = """
export let modules = list(@modules, link: module.list)
export let tasks = list(@init_task + offsetof(task_struct.tasks), link: task_struct.tasks)
export let idle = objects(@init_task, of: task_struct)
export let threads = list(idle.signal.thread_head, each: idle, link: task_struct.thread_node)
export let children = list(threads.children, each: threads, link: task_struct.sibling)
export let up = [children.real_parent, threads.group_leader]
export let family = descendants(children, of: idle, parent: up)
"""

PACK = """
let early = filter(tasks, tasks.pid <= 4)
let third = tasks.pid == 3
let named(name) = tasks.comm == name
let pairs = list(@init_task + offsetof(task_struct.tasks), each: early, link: task_struct.tasks)

let top = objects(deref(@init_task, task_struct.nsproxy.mnt_ns.root), of: mount)
let below = list(top.mnt_mounts, each: top, link: mount.mnt_child)
let mounts = descendants(below, of: top, parent: mount.mnt_parent, with_root: true)

let sys = objects(@sysctl_table_root + offsetof(ctl_table_root.default_set.dir), of: ctl_dir)
let entries = rbtree(sys.root, each: sys, link: ctl_node.node)
let is_folder = entries.header.ctl_table.mode & 0o170000 == 0o40000
let inside = objects(entries.header, each: filter(entries, is_folder), link: ctl_dir.header)
let folders = descendants(inside, of: sys, parent: [inside.header.node, entries.header.parent])

let folder = folders.header.ctl_table.procname
let name_of(it) = deref(find(folders, folder, folder == it))

check whole_tree { measure same(tasks, family) }
check first_generation {
  measure count(descendants(children, of: idle, parent: up, depth: 1))
  expect 2
}
check every_mount {
  measure count(mounts)
  expect read(@init_task, task_struct.nsproxy.mnt_ns.mounts)
}
check deep_folder {
  measure any(
    folders,
    folder == "random" and position(folders) == 2 and sys.header.ctl_table.procname == "kernel"
  )
}

check own_pid { measure unique(tasks, key: tasks.pid, label: tasks.comm) }
check own_name { measure unique(early, key: early.comm) }
check by_user { measure group(early, by: tasks.real_cred.uid) expect 2 .. 5 }
check parents {
  measure group(early, by: early.real_cred.uid, distinct: early.real_parent) expect 2
}

let key = [tasks.pid, tasks.start_time]
check switches { measure track(tasks, key: key, never_falls: tasks.nvcsw) }
check names {
  measure track(tasks, key: key, fixed: tasks.comm, unless_changed: tasks.self_exec_id)
}
check powers { measure track(tasks, key: key, never_loses: tasks.real_cred.cap_permitted) }
check no_gain { measure track(tasks, key: key, never_rises: tasks.personality == 7) }
check none_go { measure track(modules, key: module.name, gone: report) }
check each_cpu {
  measure track(never_falls: read(percpu(@process_counts)) & 0xFFFF, never_gains: count(modules))
}

check one_user {
  measure all(early, tasks.cred.uid == tasks.cred.euid and tasks.cred.gid in 0 .. 9)
}
check same_powers { measure all(early, tasks.cred.cap_permitted == tasks.cred.cap_effective) }
check other_names {
  measure all(pairs, early.pid == 1 or pairs == early or pairs.comm != early.comm)
}
check own_text { measure all(modules, text(module.mkobj.kobj.name) == module.name) }
check chosen { measure all(early, (if tasks.mm then 0 else 0x20_0000) == tasks.flags & 0x20_0000) }
check between {
  measure all(
    filter(early, tasks.mm),
    tasks.mm.start_brk in tasks.mm.end_code .. tasks.mm.start_stack
  )
}

test "a process that leaves the tree" {
  tamper unlink(family, family.pid == 3)
  expect whole_tree changed
  expect first_generation unchanged
  expect deep_folder unchanged
}
test "a mount that leaves its parent" {
  tamper unlink(mounts, position(mounts) == 2)
  expect every_mount changed
}
test "a folder with another name" {
  tamper memory(name_of("random"), text: "ransom")
  expect deep_folder changed
}
test "two with one number" {
  tamper field(tasks, tasks.pid, to: tasks.pid + 1, where: third)
  expect own_pid changed
  expect own_name unchanged
}
test "two with one name" {
  tamper field(tasks, tasks.comm, to: "kthreadd", where: third)
  expect own_name changed
  expect other_names changed
  expect names changed
}
test "a new name after an exec" {
  tamper field(tasks, tasks.comm, to: "other", where: third)
  tamper field(tasks, tasks.self_exec_id, to: 99, where: third)
  expect names unchanged
}
test "a user with one process" {
  tamper field(tasks, tasks.real_cred.uid, to: 1000, where: third)
  expect by_user changed
  expect one_user changed
}
test "a third parent" {
  tamper field(tasks, tasks.real_parent, to: tasks, where: third)
  expect parents changed
}
test "a count that falls" {
  tamper field(tasks, tasks.nvcsw, to: 0, where: named("kthreadd"))
  expect switches changed
}
test "a count that rises is not held against the kernel once it is undone" {
  tamper field(tasks, tasks.nvcsw, to: tasks.nvcsw + 1000, where: third)
  expect switches unchanged
}
test "a lost capability" {
  tamper memory(find(tasks, tasks.real_cred.cap_permitted, third) + 4, clear: 1)
  expect powers changed
  expect same_powers changed
}
test "a condition that becomes true" {
  tamper field(tasks, tasks.personality, to: 7, where: third)
  expect no_gain changed
}
test "a module that goes" {
  tamper unlink(modules)
  expect none_go changed
}
test "a value of the second CPU" {
  tamper memory(percpu(@process_counts, cpu: 0), value: 0)
  tamper memory(percpu(@process_counts, cpu: 1), value: 0)
  expect each_cpu changed
}
test "two names of one module" {
  tamper field(modules, module.name, to: "dumm")
  expect own_text changed
}
test "a flag in the other branch" {
  tamper field(tasks, tasks.flags & 0x20_0000, to: 0, where: third)
  expect chosen changed
}
test "a field outside two others" {
  tamper field(tasks, tasks.mm.start_brk, to: tasks.mm.start_stack, where: tasks.pid == 1)
  expect between changed
}
"""


@pytest.mark.lab
def test_each_is_clean_then_sees_its_tamper_then_is_clean_again(drills_of):
    drills = drills_of(PRELUDE + PACK)
    assert [x for x in drills.items() if x[1][0] in ("failed", "error")] == []
    for name in ("own_pid", "own_name", "switches", "names", "powers", "no_gain", "none_go"):
        assert drills[name] == ("passed", ""), name


def test_they_need_no_kernel_to_be_checked_and_keep_their_meaning_when_formatted(target):
    pack = api.Pack.from_text(PRELUDE + PACK)
    assert api.check(pack).diagnostics == []
    (tree,) = pack.trees.values()
    formatted = api.Pack.from_text(format_source(tree.span.source))
    before, after = (
        [x.fingerprint for x in api.check(x, target).checks] for x in (pack, formatted)
    )
    assert before == after


def test_a_record_outlives_a_new_spelling_and_no_new_rule(target):
    def fingerprint(rule):
        text = f"{PRELUDE}let two = 2 check c {{ measure track(tasks, tasks.pid, {rule}) }}"
        return api.check(api.Pack.from_text(text), target).checks[0].fingerprint

    assert fingerprint("fixed: tasks.prio > 2") == fingerprint("fixed: task_struct.prio>two")
    assert fingerprint("fixed: tasks.prio > 2") != fingerprint("never_rises: tasks.prio > 2")


def test_a_value_that_is_tracked_is_no_bound(target):
    text = "check c { measure track(never_falls: read(@total_forks)) }"
    assert api.check(api.Pack.from_text(text), target).checks[0].bounds == ()


TRACK = "measure track(tasks, key: tasks.pid"
DESCEND = "measure count(descendants("


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("measure track(tasks, fixed: tasks.comm)", "needs `key`"),
        ("measure track(key: 1, fixed: read(@jiffies))", "this call has none"),
        (f"{TRACK})", "no rule"),
        (f"{TRACK}, fixed: [])", "empty list"),
        (f"{TRACK}, fixed: tasks.pid)", "`task_struct.pid` is also in `key`"),
        (f"{TRACK}, never_falls: tasks.comm)", "is not a number"),
        (f"{TRACK}, fixed: tasks.thread)", "only 1 to 256 can be compared"),
        (f"{TRACK}, fixed: text(tasks.comm, length: 256))", "the limit is 256"),
        (f"{TRACK}, gone: drop)", "`forget`, `keep` or `report`"),
        (f"{TRACK}, new: report) expect 1", "no plain value"),
        (f"baseline auto {TRACK}, new: report)", "outlive a reboot"),
        (f"baseline kernel {TRACK}, new: report)", "add `gone: keep`"),
        ("measure unique(tasks, key: module.name)", "visits no `module`"),
        ("measure unique(tasks, key: tasks.pid) expect 2", "no plain value"),
        ("measure group(tasks, by: tasks.pid)", "has no `expect`"),
        ('measure group(tasks, by: tasks.pid) expect "a"', "never a string"),
        ("measure group(tasks, by: tasks.pid) expect 1 unless read(@jiffies) > 1", "`where:`"),
        ("measure all(tasks, tasks.pid .. 3)", "only after `in`"),
        (f"{DESCEND}tasks, of: idle, parent: up))", "nested in `of`"),
        (f"{DESCEND}children, of: idle, parent: up[0]))", "one field for each of the 2"),
        (f"{DESCEND}children, of: idle, parent: [up[1], up[1]]))", "its own walk's element"),
        (f"{DESCEND}objects(idle.mm, each: idle), of: idle, parent: 1 + idle.mm))", "must be a"),
        (f"{DESCEND}array(task_struct.parent, each: idle, count: 1), idle, up))", "repeated"),
        (f"{DESCEND}objects(family.parent, each: family), of: idle, parent: up))", "only once"),
        (f"{DESCEND}children, of: idle, parent: up, depth: 257))", "from 1 to 256"),
        ("measure all(family, position(children) < 9)", "no `position`"),
    ],
)
def test_a_misuse_is_named(target, clauses, words):
    pack = api.Pack.from_text(f"{PRELUDE}check c {{ {clauses} }}")
    (found,) = api.check(pack, target).diagnostics
    assert words in str(found)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("tasks.pid, to: bit(32)", "does not fit"),
        ("tasks.se, to: 1", "not a number or a pointer"),
        ('tasks.pid, to: "a"', "only a `char` array"),
        ('tasks.comm, to: "sixteen_letters_"', "at most 15"),
    ],
)
def test_a_tamper_that_cannot_be_made_is_named(target, arguments, words):
    text = (
        f'{PRELUDE}check c {{ measure count(tasks) }} test "t" {{ tamper field(tasks, {arguments})'
    )
    (found,) = api.check(api.Pack.from_text(f"{text} expect c changed }}"), target).diagnostics
    assert words in str(found)
