"""The engine in the hosted Inspector, over made-up structures that change between its Bins."""

import random
from dataclasses import replace
from itertools import count, pairwise

import pytest

from made_up_heap import (
    HEAD,
    HEAP,
    HEAP_SIZE,
    KINDS,
    LINKED,
    NUMBER,
    POISON,
    build,
    filled,
    gaps,
    numbers,
    walk_over,
)
from rimm_compiler.walks import Walk, load, text, text_equals
from rimm_compiler.walks.terms import text_words
from rimm_dsl.words import MASK, apply, choose


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [0, 1, 2, 150])
def test_every_element_comes_once_and_in_order_however_the_walk_is_cut(heap, kind, size):
    indexes = sorted(random.Random(size).sample(range(9000), size))
    filled(heap, kind, indexes)
    for between in (None, lambda: None):
        records = heap.run(walk_over(kind), between)
        assert (numbers(records), gaps(records)) == (indexes, [])


@pytest.mark.parametrize("kind", ["xarray", "maple"])
def test_the_first_and_the_last_index_are_reached(heap, kind):
    indexes = [0, 63, 64, 1 << 40, MASK]
    filled(heap, kind, indexes)
    walk = walk_over(kind)
    assert numbers(heap.run(walk, field=[walk.index])) == indexes


@pytest.mark.parametrize("kind", ["xarray", "maple"])
def test_a_tree_of_one_has_no_node(heap, kind):
    heap.put(HEAD, heap.element(7))
    assert numbers(heap.run(walk_over(kind))) == [7]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_an_element_that_stays_is_visited_while_others_come_and_go(heap, kind, seed):
    rng = random.Random(seed)
    items = filled(heap, kind, range(0, 400, 10))
    staying = {index for index in items if rng.random() < 0.5}
    fresh = (index for index in count(1) if index % 10)
    changes = iter(range(60))

    def churn():
        passing = sorted(set(items) - staying)
        if next(changes, None) is None:
            return
        at = rng.randrange(len(passing))
        for index in passing[at : at + rng.randint(1, 3)]:
            heap.free(items.pop(index))
            new = next(fresh) + rng.choice([0, 1000])
            items[new] = heap.element(new)
        build(heap, kind, items)

    walk = walk_over(kind)
    records = heap.run(walk.stamped(load(walk.element, NUMBER)), churn)
    assert not gaps(records)
    assert staying <= set(numbers(records))


@pytest.mark.parametrize("kind", LINKED)
def test_the_walk_goes_on_when_the_element_under_its_cursor_is_freed(heap, kind):
    for moves in range(2, 8):
        heap.clear()
        items, bins = filled(heap, kind, range(8)), count(1)

        def free_the_last_visited(items=items, bins=bins, moves=moves):
            if next(bins) == moves:
                heap.free(items.pop(moves - 2))
                items[99] = heap.element(99)
                build(heap, kind, items)

        records = heap.run(walk_over(kind), free_the_last_visited)
        assert (numbers(records), gaps(records)) == ([*range(8), 99], [])


def test_an_inner_walk_is_dropped_with_its_outer_element(heap):
    outer = filled(heap, "list", [1, 2])
    inner = {n: filled(heap, "hlist", range(10 * n, 10 * n + 3), outer[n] + 48) for n in outer}
    walk = walk_over("list")
    bins = count(1)

    def free_the_first():
        if next(bins) == 3:
            for address in (*inner[1].values(), outer.pop(1)):
                heap.free(address)
            build(heap, "list", outer)

    records = heap.run(walk.hlist(walk.element + 48), free_the_first)
    assert (numbers(records), gaps(records)) == ([10, 20, 21, 22], [])


@pytest.mark.parametrize("kind", LINKED)
@pytest.mark.parametrize("later", [[], [7, 8]])
def test_an_inner_walk_is_finished_when_both_neighbours_of_its_element_change(heap, kind, later):
    outer = filled(heap, kind, [1, 2, *later])
    for number, address in outer.items():
        filled(heap, "hlist", [10, 11, 12] if number == 2 else [], address + 48)
    walk, bins = walk_over(kind), count(1)

    def change_the_neighbours():
        if next(bins) == 6:
            outer[3] = heap.element(3)
            heap.put(outer[3] + 48, 0)
            heap.free(outer.pop(1))
            build(heap, kind, outer)

    records = heap.run(walk.hlist(walk.element + 48), change_the_neighbours)
    assert (set(numbers(records)), gaps(records)) == ({10, 11, 12}, [])


def test_a_list_in_mid_insertion_reads_as_it_was(heap):
    items = filled(heap, "list", [1, 2, 3])
    new = heap.element(9)
    heap.put(new, items[2], items[1])
    heap.put(items[2], items[3], new)
    for between in (None, lambda: None):
        records = heap.run(walk_over("list"), between)
        assert (numbers(records), gaps(records)) == ([1, 2, 3], [])


@pytest.mark.parametrize("kind", ["list", "hlist", "chain"])
@pytest.mark.parametrize("back_to", [0, 17, 39])
def test_a_cycle_is_found_within_a_few_rounds(heap, kind, back_to):
    items = filled(heap, kind, range(40))
    heap.put(items[39], items[back_to], items[38])
    for between in (None, lambda: None):
        records = heap.run(walk_over(kind), between)
        assert gaps(records) == ["inconsistent"]
        assert set(numbers(records)) == set(range(40))


def test_a_tree_that_holds_itself_is_inconsistent(heap):
    node = heap.new(576)
    heap.put(node, 6, 0, 0, 0, 0, node | 2, *[0] * 63)
    heap.put(HEAD, node | 2)
    assert gaps(heap.run(walk_over("xarray"))) == ["inconsistent"]

    node = heap.new(256)
    heap.put(node, 0, MASK, *[0] * 14, node | 2 << 3 | 4)
    heap.put(HEAD, node | 2 << 3 | 6)
    assert gaps(heap.run(walk_over("maple"))) == ["inconsistent"]

    for right, left in ((0, 1), (1, 0)):
        node = heap.element(1)
        heap.put(node, 0, right * node, left * node)
        heap.put(HEAD, node)
        assert gaps(heap.run(walk_over("rbtree"))) == ["inconsistent"]


def test_a_wild_pointer_spoils_its_own_list_and_no_other(heap):
    lists = [filled(heap, "hlist", [10 * n, 10 * n + 1], HEAD + 16 * n) for n in range(3)]
    heap.put(lists[1][10], POISON, HEAD + 16)
    buckets = Walk().array(HEAD, 3, stride=16)
    records = heap.run(buckets.hlist(buckets.element))
    assert numbers(records) == [0, 1, 10, 20, 21]
    assert set(gaps(records)) == {"unmapped"}


def test_a_walk_from_null_is_no_empty_walk(heap):
    assert gaps(heap.run(Walk().list(load(HEAD)))) == ["unmapped"]


def test_a_count_from_the_guest_is_bounded_by_the_limit(heap):
    heap.put(HEAD, MASK)
    records = heap.run(Walk(limit=50).array(HEAP + 4096, load(HEAD), stride=0))
    assert gaps(records) == ["step_limit"]
    # Entering the array is the first move.
    assert len(numbers(records)) == 49


@pytest.mark.parametrize("seed", range(40))
def test_a_sparse_array_gives_just_the_entries_that_have_the_bits(heap, seed):
    rng = random.Random(seed)
    stride, width = rng.choice([8, 8, 16, 16, 24, 12, 200, 5000]), rng.choice([1, 2, 4, 8])
    size, start = 30_000 // stride, HEAP + 4096 + rng.choice([0, 4, 8, 4088, 1])
    offset, bit = rng.randrange(min(stride, 16) - width + 1), 1 << rng.randrange(8 * width)
    mask = rng.choice([bit, MASK])
    chosen = sorted({size - 1, *rng.sample(range(size), rng.randrange(6)), 4096 // stride})
    # Every bit is set but those that are tested, and the array ends before one more entry.
    content = bytearray(b"\xff" * stride * (size + 1))
    for index in set(range(size)) - set(chosen):
        vacant = (~mask % (1 << 8 * width)).to_bytes(width, "little")
        content[index * stride + offset : index * stride + offset + width] = vacant
    heap.hosted.write(heap.physical + start - HEAP, bytes(content))
    walk = Walk().array(start, size, stride)
    field = load(walk.element, offset, width)
    walk = walk.where(field if mask == MASK else field & mask)
    assert numbers(heap.run(walk, field=[walk.index])) == chosen


def test_null_slots_are_passed_over_many_in_a_move_and_count_towards_the_limit(heap):
    table, chosen, bins = heap.new(8 * 3000), [0, 511, 512, 2999], []
    heap.put(table, *(heap.element(n) if n in chosen else 0 for n in range(3000)), POISON)
    walk = Walk().array(table, 3000, indirect=True)
    assert numbers(heap.run(walk, lambda: bins.append(1))) == chosen
    assert len(bins) < 30
    records = heap.run(replace(walk, limit=2000))
    assert (numbers(records), gaps(records)) == (chosen[:3], ["step_limit"])


def test_a_sparse_array_that_runs_into_a_hole_gives_a_gap(heap):
    heap.put(HEAP + HEAP_SIZE - 800, *[0] * 100)
    records = heap.run(Walk().array(HEAP + HEAP_SIZE - 800, 101, indirect=True))
    assert gaps(records) == ["unmapped"]


def test_filters_and_ends(heap):
    filled(heap, "chain", range(10))
    walk = walk_over("chain")
    number = load(walk.element, NUMBER)
    assert numbers(heap.run(walk.where(number & 1).until(apply("eq", number, 7)))) == [1, 3, 5]


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "div", "and", "or", "xor", "shl", "shr", "eq", "lt"]
)
def test_arithmetic_agrees_with_the_compiler(heap, name):
    values = [1, 3, 63, 63, 1 << 63, 5, MASK, 7]
    heap.put(HEAD, *values)
    pairs = [(at, a, b) for at, (a, b) in enumerate(pairwise(values)) if b < 64 or "sh" not in name]
    walk = Walk().objects(HEAD)
    words = [
        apply(name, load(walk.element, 8 * at), load(walk.element, 8 * at + 8)) for at, *_ in pairs
    ]
    (record,) = heap.run(walk, field=words)
    assert record.words == [apply(name, a, b) & MASK for _, a, b in pairs]


def test_a_branch_that_is_not_taken_reads_nothing_and_null_leads_to_zero(heap):
    heap.put(HEAD, 0, POISON)
    walk = Walk().objects(HEAD)
    null, wild = load(walk.element), load(walk.element, 8)
    (record,) = heap.run(walk, field=[choose(null, load(wild), 5), load(load(null, 8), 16)])
    assert record.words == [5, 0]
    assert gaps(heap.run(walk, field=[load(wild)])) == ["unmapped"]


def test_labels_join_text_and_numbers_and_outlive_a_wild_name(heap):
    end = HEAP + HEAP_SIZE - 8
    heap.put(end, int.from_bytes(b"nameabc\0", "little"))
    heap.put(HEAD, end, POISON, 0)
    walk = Walk().objects(HEAD)
    name, wild, null = (text(load(walk.element, at)) for at in (0, 8, 16))
    (record,) = heap.run(walk, label=[name, null, MASK, wild, text(end, 4)])
    assert record.label == b"nameabc 18446744073709551615 ? name"
    (record,) = heap.run(walk, label=[name] * 12)
    assert record.label == (b"nameabc " * 8)[:63]


@pytest.mark.parametrize("wanted", ["", "nine", "nine_byte", "nine_bytes", "nine_bytf"])
def test_text_is_compared_whole(heap, wanted):
    heap.put(HEAD, int.from_bytes(b"nine_byt", "little"), ord("e"))
    walk = Walk().objects(HEAD)
    equal = text_equals(text(walk.element, 16), wanted)
    assert numbers(heap.run(walk, field=[equal])) == [wanted == "nine_byte"]


def test_a_task_that_is_cut_short_or_has_a_foreign_cursor_is_refused(heap):
    task = heap.task(walk_over("list"))
    size = int.from_bytes(task.parameters[:4], "little")
    spoilt = [replace(task, cursor=b"\xff" * length) for length in (1, 72, 1024)]
    for cut in range(0, size, 8):
        parameters = cut.to_bytes(4, "little") + task.parameters[4:]
        spoilt.append(replace(task, parameters=parameters, data=task.data[:cut] + task.data[size:]))
    assert {entry.status for entry in heap.channel.run(spoilt).entries} == {"bad_parameters"}


@pytest.mark.parametrize("content", [b"", b"seven77", b"eight888", b"nine99999", b"x" * 30])
def test_text_is_read_to_its_end_and_no_further(heap, content):
    """It ends just before a hole, or else is followed by what an earlier text left."""
    for stored, start in (
        (content + b"\0", HEAP_SIZE - len(content) - 1),
        (content + b"\0old", 64),
    ):
        heap.hosted.write(heap.physical + start, stored)
        (record,) = heap.run(Walk().objects(HEAD), field=text_words(text(HEAP + start, 20)))
        found = b"".join(word.to_bytes(8, "little") for word in record.words)
        assert found == content[:20].ljust(24, b"\0")
    assert heap.run(Walk().objects(HEAD), field=text_words(text(0, 16)))[0].words == [0, 0]
    assert gaps(heap.run(Walk().objects(HEAD), field=text_words(text(POISON)))) == ["unmapped"]
