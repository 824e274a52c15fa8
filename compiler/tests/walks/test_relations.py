"""Counts of walks, and relations between the levels of one, against a real kernel's snapshot."""

import pytest

from rimm_compiler import api

PRELUDE = """
let _listed = list(@modules, link: module.list)
let _tasks = list(@init_task + offsetof(task_struct.tasks), link: task_struct.tasks)
"""

PACK = """
let listed = _listed
let tasks = _tasks
let children = list(tasks.children, each: tasks, link: task_struct.sibling)
let is_kthreadd = task_struct.pid == 2
let formats = list(@formats, link: linux_binfmt.lh)
let early = filter(tasks, task_struct.pid <= 3)
let pairs = list(@init_task + offsetof(task_struct.tasks), each: early, link: task_struct.tasks)

check parentage { measure all(children, children.real_parent == tasks, label: children.pid) }
check distinct_pids {
  measure walk(pairs, require: pairs == early or pairs.pid != early.pid, label: early.pid)
}
check places { measure all(pairs, (position(pairs) == position(early)) == (pairs == early)) }
check one_module { measure count(listed) expect 1 }
check three_early { measure count(tasks, where: task_struct.pid <= 3) expect 3 .. 5 }
check no_such_task { measure count(tasks, where: task_struct.pid == 0x7FFF_FFFF) expect 0 }
check as_many_formats { measure count(formats) }
check kthreadd_runs { measure any(tasks, is_kthreadd) }
check as_values {
  measure count(early)
  expect count(listed) + (if any(tasks, is_kthreadd) and all(early, early.pid > 0) then 2 else 9)
}
check guarded { when any(tasks, is_kthreadd) measure value(@jiffies, width: 1) expect 0 .. 256 }

test "a child that names another parent" {
  tamper pointer(find(tasks, task_struct.real_parent, task_struct.pid == 3), to: @init_task)
  expect parentage changed
  expect distinct_pids unchanged
  expect places unchanged
}
test "two tasks with one number" {
  tamper memory(find(tasks, task_struct.pid, task_struct.pid == 4), value: 3, width: 4)
  expect distinct_pids changed
  expect three_early unchanged
  expect as_values changed
}
test "too few" {
  tamper unlink(tasks, is_kthreadd)
  expect three_early changed
  expect kthreadd_runs changed
  expect guarded changed
  expect no_such_task unchanged
}
test "none left" {
  tamper unlink(listed)
  expect one_module changed
}
test "one where none should be" {
  tamper memory(find(tasks, task_struct.pid, is_kthreadd), value: 0x7FFF_FFFF, width: 4)
  expect no_such_task changed
}
test "another number than at first" {
  tamper unlink(formats)
  expect as_many_formats changed
}
test "a broken walk has no count" {
  tamper pointer(find(formats, linux_binfmt.lh.next), to: 0xdead_0000_0000_0000)
  expect as_many_formats error
}
"""


@pytest.mark.lab
def test_each_is_clean_then_sees_its_tamper_then_is_clean_again(drills_of):
    drills = drills_of(PRELUDE + PACK)
    assert [x for x in drills.items() if x[1][0] in ("failed", "error")] == []


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("measure walk(_listed, require: _tasks.pid == 1)", "not being walked here"),
        ("measure walk(_listed, require: _listed == _tasks)", "not being walked here"),
        ("measure walk(objects(@modules), field: objects(@modules).next)", "is not known"),
        ("measure walk(_tasks, require: _tasks.pdi == 1)", "did you mean `pid`"),
        ("measure any(_tasks) expect 1", "no plain value"),
        ("measure count(@modules)", "must be a walk"),
        ("priority count(_tasks) measure count(_tasks)", "only during a scan"),
    ],
)
def test_a_misuse_is_named(target, clauses, words):
    (found,) = api.check(
        api.Pack.from_text(f"{PRELUDE}check c {{ {clauses} }}"), target
    ).diagnostics
    assert words in str(found)


def test_a_count_that_gives_an_extent_may_not_shrink(target):
    text = f"{PRELUDE}check c {{ measure memory(@_stext, length: 8 * count(_listed)) }}"
    (check,) = api.compile(api.Pack.from_text(text), target).typed_plan.checks
    assert [(x.kind, x.name) for x in check.bounds] == [
        ("least", "the extent given by `count(_listed)`")
    ]
