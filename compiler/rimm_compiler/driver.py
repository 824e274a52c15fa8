"""Compiles packs for one Target, or checks them without one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from rimm_compiler import plan
from rimm_compiler.bundle import Bundle, Section
from rimm_compiler.bundle.symbols import symbol_section
from rimm_compiler.drilling.checks import lower_drills
from rimm_compiler.language import LANGUAGE
from rimm_compiler.lowering import lints
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.index import CheckIndex
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.measurement import Skip
from rimm_compiler.lowering.settings import Settings, apply_settings
from rimm_compiler.lowering.tests import lower_test
from rimm_compiler.lowering.triggers import lower_trigger
from rimm_compiler.lowering.units import Block, Linker, Unit
from rimm_compiler.pack import Pack, Resolver, shipped_pack
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_compiler.site import Site
from rimm_compiler.target import Target
from rimm_dsl import syntax
from rimm_dsl.diagnostics import Diagnostic, Missing, has_errors, in_order
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.evaluator import LimitReached
from rimm_dsl.source import Span


@dataclass
class Compilation:
    """`bundle` is there if a Target was given and nothing is in error.

    `runnable` is there too if the only errors are in tests, or in Checks and triggers that do not
    fit the Target. In it, each of those ends as an error, and the rest run.

    `checks`, `triggers` and `tests` are entries as in the Bundle's plan. Without a Target, only
    their names and descriptions can be relied on.
    """

    target: Target | None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    checks: list[plan.Check] = field(default_factory=list)
    triggers: list[plan.Trigger] = field(default_factory=list)
    tests: list[plan.Test] = field(default_factory=list)
    drills: list[plan.Drill] = field(default_factory=list)
    # Where each Check is named, by pack and name.
    places: dict[tuple[str, str], Span] = field(default_factory=dict)
    runnable: Bundle | None = None

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)

    @property
    def bundle(self) -> Bundle | None:
        return self.runnable if self.ok else None


def build(
    packs: Sequence[Pack],
    target: Target | None = None,
    *,
    catalog: Catalog | None = None,
    settings: Settings | None = None,
    resolve: Resolver = shipped_pack,
    site: Site | None = None,
) -> Compilation:
    """Faults in the packs become diagnostics. `resolve` finds a pack that is imported by name."""
    _refuse_namesakes(packs)
    lower = partial(_lowered, packs, catalog or load_catalog(), settings or {}, resolve, site)
    linker, index, result = lower(target)
    context, found, is_runnable = index.context, index.context.diagnostics, target is not None
    if target and has_errors(found):
        _, without_kernel, _ = lower(None)
        found, is_runnable = context.faults.weigh(found, without_kernel.context.diagnostics)
    result.diagnostics = _worth_showing(in_order(found), packs)
    if is_runnable:
        numbered = enumerate(index.checks)
        result.drills = [x for n, check in numbered for x in lower_drills(context, n, check)]
        used = {check.pack for check in result.checks} | {pack.name for pack in packs}
        present = [unit.pack for unit in linker.units.values() if unit.name in used]
        copy = _site_copy(context, site, linker, settings or {}) if site else None
        result.runnable = bundle_of(context, present, result, copy)
    return result


def _lowered(
    packs: Sequence[Pack],
    catalog: Catalog,
    settings: Settings,
    resolve: Resolver,
    site: Site | None,
    target: Target | None,
) -> tuple[Linker, CheckIndex, Compilation]:
    context = Lowerer(LANGUAGE, target, catalog)
    linker, index, result = (
        Linker(context, packs, resolve),
        CheckIndex(context),
        Compilation(target),
    )
    try:
        roots = linker.link()
        own = site.settings_for(_names(linker), settings) if site else {}
        apply_settings(context, linker.units.values(), {**own, **settings})
        _evaluate_definitions(context, list(linker.units.values()))
        linker.unroll()
        _lower(index, roots, result)
        for unit in roots:
            if not unit.incomplete:
                context.diagnostics += lints.unused_lets(unit, linker.units.values())
    except LimitReached as reached:
        context.diagnostics.append(reached.diagnostic)
    return linker, index, result


def _names(linker: Linker) -> set[str]:
    return {unit.name for unit in linker.units.values()}


def _site_copy(context: Context, site: Site, linker: Linker, given: Settings) -> plan.SiteCopy:
    describe = LANGUAGE.system_of(context.target).approved_module
    modules = (describe(context, file) for file in dict.fromkeys(site.modules) if describe)
    return plan.SiteCopy(
        name=site.path.name,
        text=site.text,
        parameters=tuple(site.settings_for(_names(linker), given)),
        modules=tuple(filter(None, modules)),
    )


def _refuse_namesakes(packs: Sequence[Pack]) -> None:
    first: dict[str, Pack] = {}
    for pack in packs:
        other = first.setdefault(pack.name, pack)
        if (other.path.resolve(), other.only) != (pack.path.resolve(), pack.only):
            raise RimmError(
                f"{other.path / (other.only or '')} and {pack.path / (pack.only or '')} are both "
                f"the pack `{pack.name}`",
                "Give the pack once, or rename one of them.",
            )


def _evaluate_definitions(context: Lowerer, units: list[Unit]) -> None:
    """Find faults in every `let`, used or not. What a kernel lacks matters only in a use."""
    for unit in units:
        for binding in unit.bindings.values():
            with context.faults.of("let"), context.attempt(binding.definition.span):
                try:
                    if isinstance(binding.definition, syntax.Function):
                        context.examine(binding)
                    else:
                        context.force(binding, binding.definition.name.span)
                except (Missing, Skip):
                    continue


def _lower(index: CheckIndex, roots: list[Unit], result: Compilation) -> None:
    context = index.context
    blocks = [block for unit in roots for block in unit.blocks if block.runs]
    triggers: dict[Block, int | Skip] = {}

    def trigger_number(block: Block) -> int:
        if block not in triggers:
            entry = lower_trigger(index, block)
            triggers[block] = entry if isinstance(entry, Skip) else len(result.triggers)
            result.triggers += [] if isinstance(entry, Skip) else [entry]
        number = triggers[block]
        if isinstance(number, Skip):
            raise Skip(f"`{block.name}` is skipped: {number}")
        return number

    for block in blocks:
        if isinstance(block.node, syntax.Check):
            lints.lint_check(context, index.checks[index.number(block)])
    for block in blocks:
        if isinstance(block.node, syntax.Trigger):
            try:
                trigger_number(block)
            except Skip:
                continue
    result.tests = [
        lower_test(index, trigger_number, x) for x in blocks if isinstance(x.node, syntax.Test)
    ]
    if not has_errors(context.diagnostics) and not any(unit.pack.only for unit in roots):
        context.diagnostics += lints.never_run(index.checks, result.triggers)
    result.checks = [check.entry for check in index.checks]
    result.places = {
        (x.block.unit.name, x.block.name): x.block.node.name.span for x in index.checks
    }


def _worth_showing(diagnostics: list[Diagnostic], packs: Sequence[Pack]) -> list[Diagnostic]:
    """Warnings count only in the files being compiled, and where no comment allows them."""
    allowed = {
        tree.span.source: list(lints.allowances(tree))
        for pack in packs
        for path, tree in pack.trees.items()
        if pack.only in (None, path)
    }

    def shown(found: Diagnostic) -> bool:
        names, at = (found.code.slug, found.code.number), found.span
        return at.source in allowed and not any(
            name in names and span.start <= at.start < span.end for name, span in allowed[at.source]
        )

    return [found for found in diagnostics if found.severity == "error" or shown(found)]


def bundle_of(
    context: Context, packs: list[Pack], result: Compilation, site: plan.SiteCopy | None = None
) -> Bundle:
    """What was lowered in `context`, with all that a scan needs to find the kernel."""
    target = context.target
    system = LANGUAGE.system_of(target)
    locate, owners = system.locate(context).entry(context), system.owners(context)
    if context.usage.undecided:
        cause = f"a value was left undecided, although {target.name} was given"
        raise RimmError(cause, "Report this, with the pack.", ErrorKind.INTERNAL)
    whole = plan.Plan(
        target=plan.Target(
            id=target.id, name=target.name, link_base=target.link_base, size=target.size
        ),
        packs=tuple(plan.Pack(name=pack.name, version=pack.version) for pack in packs),
        primitives=context.usage.entries(),
        locate=locate,
        owners=owners,
        checks=tuple(result.checks),
        triggers=tuple(result.triggers),
        tests=tuple(result.tests),
        drills=tuple(result.drills),
        site=site,
    )
    symbols = symbol_section(target, context.system_symbols.padding_prefixes)
    return Bundle.of(whole, {"symbols": Section(symbols), **context.sections})
