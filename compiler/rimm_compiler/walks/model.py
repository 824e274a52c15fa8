"""A walk: levels of nesting, each of which runs once for every element of the one before."""

from dataclasses import dataclass, replace

from rimm_compiler.walks.terms import both
from rimm_dsl.words import MASK, Expr, Word

# In the order of the enumeration in rimm_walk_parts.h.
KINDS = ("objects", "array", "xarray", "maple", "list", "hlist", "chain", "rbtree", "descent")
LINKED_KINDS = ("list", "hlist", "chain", "rbtree")
MAX_LEVELS = 7
MAX_GENERATIONS = 256
DEFAULT_LIMIT = 1 << 20


@dataclass(frozen=True)
class Level:
    """`layout` holds the words that the engine's file for this kind names."""

    kind: str
    starts: tuple[Word, ...]
    layout: tuple[int, ...] = ()
    count: Word | None = None
    until: Word | None = None
    where: Word | None = None
    stamp: Word | None = None


@dataclass(frozen=True)
class Walk:
    """Each method gives a new walk. One that names a structure nests it in the current element."""

    levels: tuple[Level, ...] = ()
    limit: int = DEFAULT_LIMIT

    @property
    def element(self) -> Expr:
        """The address of the innermost element. It keeps its meaning in walks nested further."""
        return Expr("element", len(self.levels) - 1)

    @property
    def index(self) -> Expr:
        """Its position; in an xarray or a maple tree, its first index."""
        return Expr("index", len(self.levels) - 1)

    @property
    def slot(self) -> Expr:
        """Where the pointer to it is."""
        return Expr("slot", len(self.levels) - 1)

    def outer(self, depth: int) -> "Walk":
        """The walk as far as the level `depth`, counted from 0."""
        return replace(self, levels=self.levels[: depth + 1])

    def is_inside(self, outer: "Walk") -> bool:
        """Whether it is `outer` or is nested in it, whatever conditions either has."""
        own, other = (
            [replace(level, where=None) for level in walk.levels[: len(outer.levels)]]
            for walk in (self, outer)
        )
        return own == other

    def nest(self, level: Level) -> "Walk":
        return replace(self, levels=(*self.levels, level))

    def objects(self, *addresses: Word) -> "Walk":
        """One element at each address that is not null."""
        return self.nest(Level("objects", addresses))

    def array(
        self, start: Word, count: Word = MASK, stride: int = 8, indirect: bool = False
    ) -> "Walk":
        """With `indirect`, the elements are what the array's non-null pointers point to."""
        return self.nest(Level("array", (start,), (stride, indirect), count))

    def list(self, head: Word, link: int = 0, next: int = 0, prev: int = 8) -> "Walk":
        """A ring through `head`, whose nodes are `link` bytes into their elements."""
        return self.nest(Level("list", (head,), (link, next, prev)))

    def hlist(self, head: Word, link: int = 0, next: int = 0, pprev: int = 8) -> "Walk":
        """From the pointer at `head` to a null or odd one, with links back."""
        return self.nest(Level("hlist", (head,), (link, next, pprev, 1)))

    def chain(self, head: Word, next: int = 0, link: int = 0) -> "Walk":
        """From the pointer at `head` to a null one."""
        return self.nest(Level("chain", (head,), (link, next)))

    def descent(self, top: int, *parents: Word, with_root: bool = False) -> "Walk":
        """Repeats the levels after `top`, with each element that they give in place of that one's.

        `parents` lead from each of those levels to the one before it, starting with the innermost.
        """
        return self.nest(Level("descent", parents, (top, with_root)))

    @property
    def repeated(self) -> range:
        """The levels that a descent repeats. It is the level after them."""
        for depth, level in enumerate(self.levels):
            if level.kind == "descent":
                return range(level.layout[0] + 1, depth)
        return range(0)

    def where(self, condition: Word) -> "Walk":
        """Only the elements for which `condition` is not 0."""
        last = self.levels[-1]
        combined = condition if last.where is None else both(last.where, condition)
        return replace(self, levels=(*self.levels[:-1], replace(last, where=combined)))

    def until(self, condition: Word) -> "Walk":
        """The innermost level ends before the first element for which `condition` is not 0."""
        return replace(self, levels=(*self.levels[:-1], replace(self.levels[-1], until=condition)))

    def stamped(self, stamp: Word) -> "Walk":
        """`stamp` tells an element of a linked structure from an earlier one at its address."""
        return replace(self, levels=(*self.levels[:-1], replace(self.levels[-1], stamp=stamp)))
