"""Walks over what Linux records of its modules, and of the hooks that it has put in its code."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rimm_compiler import plan
from rimm_compiler.library.walks.steps import records
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.steps import Step
from rimm_compiler.os.linux.code.features import dispatches_by_static_call, jumps_to_trampolines
from rimm_compiler.os.linux.code.forms import Registry
from rimm_compiler.os.linux.image.target import as_linux
from rimm_compiler.os.linux.modules import REGIONS
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import Field, load, text
from rimm_dsl.words import MASK, Word, apply, choose

MODULE_SECTIONS = "reference/code/module/"
_KPROBE_BUCKETS = 64
_HALF_PAGE = 2048
_LIVE_PATCH = "live patch"
# The ftrace handler by way of which the kernel makes each of these hooks at a function's entry.
_CARRIERS = {
    _LIVE_PATCH: "klp_ftrace_handler",
    "kprobe": "kprobe_ftrace_handler",
    "BPF trampoline": "call_direct_funcs",
}


class _Entries(NamedTuple):
    """A site of 0 stands for every site. Entries with a `kind` are reported as tracing."""

    registry: Registry
    kind: str | None
    walk: Walk
    site: Word = 0
    destination: Word = 0
    owner: Word = 0
    label: tuple[Field, ...] = ()


class Lists:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._types = context.target.types
        self._at, self._address = self._types.offsetof, context.address

    def _has(self, symbol: str, *fields: str) -> bool:
        return symbol in self._context.target.symbols and all(map(self._types.has, fields))

    def _read(self, address: Word, path: str) -> Word:
        field = self._types.field(path)
        return load(address, field.offset, field.size)

    def _text(self, address: Word, path: str) -> Field:
        field = self._types.field(path)
        return text(address + field.offset, min(field.size, 64))

    def modules(self) -> Step | None:
        """For each module: whether it is formed, its code's size, and where its spaces start."""
        if not self._has("modules", "module.list"):
            return None
        walk = Walk().list(self._address("modules"), self._at("module.list"))
        module = walk.element
        if as_linux(self._context.target).loader.separate_regions:
            parts = [f"mem[{self._types.enum_value(f'MOD_{name.upper()}')}]" for name in REGIONS]
            size = f"{parts[0]}.size"
        else:
            parts, size = ["core_layout"] * len(REGIONS), "core_layout.text_size"
        unformed = self._types.enum_value("MODULE_STATE_UNFORMED") or 0
        words = [
            apply("xor", self._read(module, "module.state"), unformed),
            self._read(module, f"module.{size}"),
            *(self._read(module, f"module.{part}.base") for part in parts),
            self._read(module, "module.percpu") if self._types.has("module.percpu") else 0,
        ]
        return records(self._context, walk, words, [self._text(module, "module.name")])

    def module_exits(self) -> tuple[Walk, Word] | None:
        """Every loaded module, and its pointer to its exit function."""
        if not self._has("modules", "module.list", "module.exit"):
            return None
        walk = Walk().list(self._address("modules"), self._at("module.list"))
        return walk, self._read(walk.element, "module.exit")

    def protected_data(self) -> Step | None:
        """For each module that has started: where its `ro_after_init` data is, and its size.

        The label has the number of the module's folder in sysfs, which is new each time it loads.
        """
        folder = "module.mkobj.kobj.sd"
        if not self._has("modules", "module.core_kallsyms", folder, "kernfs_node.id"):
            return None
        walk = Walk().list(self._address("modules"), self._at("module.list"))
        module, read = walk.element, self._read
        if as_linux(self._context.target).loader.separate_regions:
            part = f"module.mem[{self._types.enum_value('MOD_RO_AFTER_INIT')}]"
            start, size = read(module, f"{part}.base"), read(module, f"{part}.size")
        else:
            before = read(module, "module.core_layout.ro_size")
            start = read(module, "module.core_layout.base") + before
            size = read(module, "module.core_layout.ro_after_init_size") - before
        # The loader changes this pointer last, once the module's init has had its last word.
        own_symbols = module + self._at("module.core_kallsyms")
        walk = walk.where(apply("eq", read(module, "module.kallsyms"), own_symbols))
        live = self._types.enum_value("MODULE_STATE_LIVE") or 0
        walk = walk.where(apply("eq", read(module, "module.state"), live)).where(size)
        label = [self._text(module, "module.name"), read(read(module, folder), "kernfs_node.id")]
        return records(self._context, walk, [start, size], label)

    def _hash(self, outer: Walk, table: Word) -> Walk:
        """The entries of an `ftrace_hash`."""
        count = apply("shl", 1, self._read(table, "ftrace_hash.size_bits"))
        buckets = outer.array(self._read(table, "ftrace_hash.buckets"), count)
        return buckets.hlist(buckets.element, self._at("ftrace_func_entry.hlist"))

    def traceable(self) -> tuple[Walk, Word, int] | None:
        """Every ftrace site, its flags, and the flag that says that it is traced."""
        if not self._has("ftrace_pages_start", "dyn_ftrace"):
            return None
        pages = Walk().chain(self._address("ftrace_pages_start"), self._at("ftrace_page.next"))
        sites = pages.array(
            self._read(pages.element, "ftrace_page.records"),
            self._read(pages.element, "ftrace_page.index"),
            self._types.sizeof("dyn_ftrace"),
        )
        enabled = (self._types.enum_value("FTRACE_FL_ENABLED") or 1 << 31) & 0xFFFFFFFF
        return sites, self._read(sites.element, "dyn_ftrace.flags"), enabled

    def _ftrace(self) -> Iterator[_Entries]:
        if not (traceable := self.traceable()):
            return
        (sites, flags, enabled), read = traceable, self._read
        sites = sites.where(flags & enabled)
        yield _Entries(Registry.TRACED, "ftrace", sites, read(sites.element, "dyn_ftrace.ip"))

        users = Walk().chain(self._address("ftrace_ops_list"), self._at("ftrace_ops.next"))
        users = users.until(apply("eq", users.element, self._address("ftrace_list_end")))
        trampoline = read(users.element, "ftrace_ops.trampoline")
        yield _Entries(Registry.TRAMPOLINES, None, users.where(trampoline), destination=trampoline)

        # A user with an empty filter traces every function.
        handler = read(users.element, "ftrace_ops.func")
        table = read(read(users.element, "ftrace_ops.func_hash"), "ftrace_ops_hash.filter_hash")
        count = read(table, "ftrace_hash.count")
        yield _Entries(Registry.OWNERS, None, users.where(apply("eq", count, 0)), owner=handler)
        chosen = self._hash(users.where(count), table)
        site = read(chosen.element, "ftrace_func_entry.ip")
        yield _Entries(Registry.OWNERS, None, chosen, site, owner=handler)

    def _bpf(self) -> Iterator[_Entries]:
        read, target = self._read, self._context.target
        if self._has("direct_functions", "ftrace_func_entry.direct"):
            table = Walk().objects(load(self._address("direct_functions")))
            calls = self._hash(table, table.element)
            site, to = (read(calls.element, f"ftrace_func_entry.{n}") for n in ("ip", "direct"))
            if jumps_to_trampolines(target):
                # To ask for a jump, a kernel sets the lowest bit, or clears the highest.
                plain = (to | 1 << 63) & (MASK - 1)
                marked = apply("xor", to, plain)
                jumps, calls = calls.where(marked), calls.where(apply("eq", marked, 0))
                yield _Entries(Registry.JUMPS, "BPF trampoline", jumps, site, plain, plain)
            yield _Entries(Registry.TRAMPOLINES, "BPF trampoline", calls, site, to, owner=to)
        if self._has("bpf_dispatcher_xdp", "bpf_dispatcher.image"):
            # The dispatcher alternates between the halves of its page.
            xdp = Walk().objects(self._address("bpf_dispatcher_xdp"))
            xdp = xdp.where(read(xdp.element, "bpf_dispatcher.num_progs"))
            image = read(xdp.element, "bpf_dispatcher.image")
            entry = "sc_tramp" if dispatches_by_static_call(target) else "func"
            site = read(xdp.element, f"bpf_dispatcher.{entry}")
            yield _Entries(Registry.REPORTED, "BPF dispatcher", xdp, site, owner=image)
            for half in (0, _HALF_PAGE):
                yield _Entries(Registry.DISPATCHERS, None, xdp, destination=image + half)
        if self._has("bpf_kallsyms", "bpf_ksym.lnode"):
            names = Walk().list(self._address("bpf_kallsyms"), self._at("bpf_ksym.lnode"))
            start, name = (
                read(names.element, "bpf_ksym.start"),
                self._text(names.element, "bpf_ksym.name"),
            )
            yield _Entries(Registry.NAMES, None, names, destination=start, label=(name,))

    def _kprobes(self) -> Iterator[_Entries]:
        if not self._has("kprobe_table", "kprobe.addr"):
            return
        buckets = Walk().array(self._address("kprobe_table"), _KPROBE_BUCKETS)
        probes = buckets.hlist(buckets.element, self._at("kprobe.hlist"))
        probe, read = probes.element, self._read
        detour: Word = 0
        handler = read(probe, "kprobe.pre_handler")
        if self._has("aggr_pre_handler", "optimized_kprobe.optinsn.insn"):
            # Probes that share an address, or have a detour, hang from one that stands for them.
            stands_in = apply("eq", handler, self._address("aggr_pre_handler"))
            detour = choose(stands_in, read(probe, "optimized_kprobe.optinsn.insn"), 0)
            first = read(probe, "kprobe.list.next") - self._at("kprobe.list")
            handler = choose(stands_in, read(first, "kprobe.pre_handler"), handler)
        yield _Entries(
            Registry.PROBES, "kprobe", probes, read(probe, "kprobe.addr"), detour, handler
        )

    def _live_patches(self) -> Iterator[_Entries]:
        if not self._has("klp_ops", "klp_ops.func_stack", "klp_func.old_func"):
            return
        patched = Walk().list(self._address("klp_ops"), self._at("klp_ops.node"))
        stack = patched.element + self._at("klp_ops.func_stack")
        patches = patched.list(stack, self._at("klp_func.stack_node"))
        old, new = (self._read(patches.element, f"klp_func.{n}_func") for n in ("old", "new"))
        yield _Entries(Registry.REPORTED, _LIVE_PATCH, patches, old, owner=new)

    def entry(self, problems: dict[str, str]) -> plan.KernelLists:
        """The judge's `lists`. `problems` says why a module's file gave no Reference."""
        sources: tuple[Callable[[], Iterator[_Entries]], ...] = (
            self._ftrace,
            self._bpf,
            self._kprobes,
            self._live_patches,
        )
        registries = []
        for e in (entries for source in sources for entries in source()):
            step = records(self._context, e.walk, [e.site, e.destination, e.owner], e.label)
            steps = self._context.steps_to(step)
            registry = plan.Registry(
                number=int(e.registry),
                kind=e.kind,
                via=_CARRIERS.get(e.kind or ""),
                replaces=e.kind == _LIVE_PATCH,
                steps=steps,
            )
            registries.append(registry)
        listed = None
        if modules := self.modules():
            steps = self._context.steps_to(modules)
            listed = plan.ModuleList(steps=steps, sections=MODULE_SECTIONS, problems=problems)
        return plan.KernelLists(modules=listed, registries=tuple(registries))
