"""Walks that descend, over made-up trees that change between the Inspector's Bins."""

import random
from dataclasses import replace
from itertools import count

import pytest

from made_up_heap import HEAD, LINKED, NUMBER, POISON, build, gaps, numbers, walk_over
from rimm_compiler.walks import Walk, load
from rimm_compiler.walks.model import MAX_GENERATIONS
from rimm_dsl.words import apply

PARENT, CHILDREN = 40, 48


class Tree:
    """Elements by their numbers. The root is 0."""

    def __init__(self, heap, kind, parents):
        self.heap, self.kind, self.parents = heap, kind, {}
        self.at, self.children = {0: heap.element(0)}, {0: []}
        self._link(0)
        for number, parent in parents.items():
            self.add(number, parent)

    def _link(self, number):
        nodes = dict(enumerate(self.at[child] for child in self.children[number]))
        build(self.heap, self.kind, nodes, self.at[number] + CHILDREN)

    def _adopt(self, number, parent):
        self.parents[number] = parent
        self.children[parent].append(number)
        self.heap.put(self.at[number] + PARENT, self.at[parent])
        self._link(parent)

    def add(self, number, parent):
        self.at[number], self.children[number] = self.heap.element(number), []
        self._link(number)
        self._adopt(number, parent)

    def remove(self, number):
        """Its children go to the root, as a process's go to init."""
        for child in self.children.pop(number):
            self._adopt(child, 0)
        self.children[parent := self.parents.pop(number)].remove(number)
        self._link(parent)
        self.heap.free(self.at.pop(number))

    def walk(self, with_root=False):
        root = Walk().objects(self.at[0])
        children = walk_over(self.kind, root.element + CHILDREN, root)
        children = children.stamped(load(children.element, NUMBER))
        return children.descent(0, load(children.element, PARENT), with_root=with_root)

    def below(self, number=0, generation=1):
        for child in self.children[number]:
            yield [child, number, generation]
            yield from self.below(child, generation + 1)

    def ancestors(self, number):
        return [number, *self.ancestors(self.parents[number])] if number else []


def bushy(size, seed=1):
    rng = random.Random(seed)
    return {number: rng.randrange(number) for number in range(1, size + 1)}


@pytest.mark.parametrize("kind", LINKED)
@pytest.mark.parametrize("size", [0, 1, 40])
def test_each_comes_once_after_its_parent_however_the_walk_is_cut(heap, kind, size):
    tree = Tree(heap, kind, bushy(size))
    for with_root, between in ((False, None), (True, None), (True, lambda: None)):
        walk = tree.walk(with_root)
        fields = [load(walk.element, NUMBER), load(walk.outer(0).element, NUMBER), walk.index]
        records = heap.run(walk, between, field=fields)
        assert [x.words for x in records] == [[0, 0, 0]] * with_root + list(tree.below())


def test_two_levels_repeat_together_for_each_of_several_roots(heap):
    """As with threads and their children. An even generation stands for the threads."""
    trees = [Tree(heap, "list", bushy(30, seed)) for seed in (1, 2)]
    roots = Walk().objects(*(tree.at[0] for tree in trees))
    threads = roots.list(roots.element + CHILDREN)
    children = threads.list(threads.element + CHILDREN)
    walk = children.descent(0, load(children.element, PARENT), load(threads.element, PARENT))
    wanted = [n for tree in trees for n, _, generation in tree.below() if generation % 2 == 0]
    for between in (None, lambda: None):
        records = heap.run(walk, between)
        assert (numbers(records), gaps(records)) == (wanted, [])


def test_a_filter_spares_the_children_and_an_end_does_not(heap):
    walk = Tree(heap, "list", {1: 0, 2: 1, 3: 2, 4: 0}).walk()
    is_two = apply("eq", load(walk.element, NUMBER), 2)
    assert numbers(heap.run(walk.where(apply("eq", is_two, 0)))) == [1, 3, 4]
    assert numbers(heap.run(walk.until(is_two))) == [1, 4]
    assert numbers(heap.run(walk.objects(walk.element, walk.element))) == [1, 1, 2, 2, 3, 3, 4, 4]


@pytest.mark.parametrize("kind", LINKED)
@pytest.mark.parametrize("seed", range(4))
def test_what_stays_under_its_ancestors_is_visited_while_others_come_and_go(heap, kind, seed):
    rng, tree = random.Random(seed), Tree(heap, kind, bushy(30, seed))
    staying = {n for leaf in rng.sample(range(1, 31), 8) for n in tree.ancestors(leaf)}
    fresh, changes = count(100), iter(range(120))

    def churn():
        if next(changes, 1) % 2 == 0:
            tree.remove(rng.choice(sorted(set(tree.parents) - staying)))
            tree.add(next(fresh), rng.choice(sorted(tree.at)))

    records = heap.run(tree.walk(), churn)
    assert not gaps(records)
    assert staying <= set(numbers(records))


@pytest.mark.parametrize("kind", LINKED)
def test_any_element_may_go_at_any_move_and_leave_its_memory_to_a_sibling(heap, kind):
    for victim in (1, 2, 3):
        for moves in range(1, 32):
            heap.clear()
            tree, bins = Tree(heap, kind, {1: 0, 2: 1, 3: 2, 4: 2, 5: 1, 6: 0}), count(1)

            def replace_it(tree=tree, bins=bins, victim=victim, moves=moves):
                if next(bins) == moves:
                    parent = tree.parents[victim]
                    tree.remove(victim)
                    tree.add(99, parent)

            records = heap.run(tree.walk(), replace_it)
            assert not gaps(records)
            assert set(numbers(records)) >= set(range(1, 7)) - {victim}


def test_a_tree_past_the_limit_of_depth_is_a_gap_and_the_rest_is_walked(heap):
    line = {number: number - 1 for number in range(1, MAX_GENERATIONS + 1)}
    tree = Tree(heap, "list", line | {1000: 0})
    records = heap.run(tree.walk())
    assert (numbers(records), gaps(records)) == ([*line, 1000], [])
    tree.add(999, MAX_GENERATIONS)
    records = heap.run(tree.walk())
    assert (numbers(records), gaps(records)) == ([*line, 999, 1000], ["too_deep"])


@pytest.mark.parametrize("wrong", [0, HEAD, POISON])
def test_a_child_that_names_another_parent_is_visited_and_is_a_gap(heap, wrong):
    tree = Tree(heap, "list", {1: 0, 2: 1, 3: 0})
    heap.put(tree.at[1] + PARENT, wrong)
    records = heap.run(tree.walk())
    assert (numbers(records), gaps(records)) == ([1, 3], ["inconsistent"])


def test_a_ring_of_siblings_and_a_root_that_is_its_own_descendant_are_cycles(heap):
    tree = Tree(heap, "list", {1: 0, 2: 0, 3: 0, 4: 2})
    heap.put(tree.at[3], tree.at[1], tree.at[2])
    assert gaps(heap.run(tree.walk())) == ["inconsistent"]

    tree = Tree(heap, "chain", {1: 0})
    heap.put(tree.at[1] + CHILDREN, tree.at[0])
    heap.put(tree.at[0], 0)
    heap.put(tree.at[0] + PARENT, tree.at[1])
    assert gaps(heap.run(tree.walk())) == ["inconsistent"]


def test_the_limit_of_moves_counts_the_whole_tree(heap):
    walk = replace(Tree(heap, "list", bushy(40)).walk(), limit=50)
    assert gaps(heap.run(walk)) == ["step_limit"]


def test_a_descent_that_repeats_nothing_or_an_array_or_another_descent_is_refused(heap):
    root = Walk().objects(HEAD)
    listed = root.list(root.element)
    walks = [
        Walk().descent(0, 1),
        root.descent(0, 1),
        listed.descent(7, 1),
        root.array(root.element, 1).descent(0, 1),
        listed.descent(0, 1).descent(0, 1),
    ]
    tasks = [heap.task(walk, field=[]) for walk in walks]
    assert {entry.status for entry in heap.channel.run(tasks).entries} == {"bad_parameters"}
