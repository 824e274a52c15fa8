"""Xen's domains as a walk, although its files describe no types."""

from rimm_compiler.library.walks.values import WalkValue
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.walks.model import Walk
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Missing
from rimm_dsl.values import Value

EXTENSION = Extension()

_BUCKETS = 256


@EXTENSION.function("xen_domains()")
def _xen_domains(call: Call) -> Value:
    """Xen's domains, each with its `domain_id` and its `grant_table`."""
    target = call.target
    # Imported here, as its instruction decoder is slow to load.
    from rimm_compiler.os.xen.layouts import domain_type

    domain = domain_type(target) if target.os == "xen" and target.has_image else None
    if not (domain and (link := domain.member("next_in_hashbucket"))):
        message = f"the code of {target.name} does not show a known layout of Xen's domains"
        raise Missing(Code.MISSING_TYPE, message, call.span())
    buckets = Walk().array(call.context.address("domain_hash"), _BUCKETS)
    return WalkValue(buckets.chain(buckets.element, next=link.offset), (None, domain))
