"""One file a verb. Each has an `app`, and is named in `main.VERBS`.

`rimm --help` imports them all, so they reach the work through the lazy names of `rimmkit`.
"""
