"""What both the forms of sites and the walks over registrations must know of a kernel."""

from rimm_compiler.target import Target


def jumps_to_trampolines(target: Target) -> bool:
    """Whether a traced function may jump to its BPF trampoline. The enumerator came with that."""
    return target.has_types and target.types.enum_value("BPF_MOD_NOP") is not None


def dispatches_by_static_call(target: Target) -> bool:
    """If not, a jump at the entry of `bpf_dispatcher_xdp_func` leads to the XDP dispatcher."""
    return "__SCT__bpf_dispatcher_xdp_call" in target.symbols
