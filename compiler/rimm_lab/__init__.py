"""Lab nodes: what they boot, how `rimmd` is run to drive them, and the experiments on them."""
