"""What differs between two releases of a pack, Check by Check.

The comparison is of what each clause means once loops, `let`s, `param`s and imports are worked out.
It needs no kernel, so it also sees a change that only some kernels would show.
"""

from rimm_registry.diffing.differences import Difference, compare
from rimm_registry.diffing.meaning import Side

__all__ = ["Difference", "Side", "compare"]
