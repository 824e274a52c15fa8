"""Options that the verbs for sharing packs have in common."""

from pathlib import Path
from typing import Annotated

from rimm_cli.options import flag, option

Registry = Annotated[
    str | None,
    option("--registry", "DIR_OR_URL", "The registry's folder or URL, or its name in rimm.lock."),
]
Root = Annotated[
    Path | None,
    option(
        "--root",
        "FILE",
        "The registry's root.json or its fingerprint, from a source that you trust.",
    ),
]
Offline = Annotated[bool, flag("--offline", "Use only what is in the cache.")]
AllowPlugins = Annotated[
    bool, flag("--allow-plugins", "Install plugins too, though they are code that runs in SMM.")
]
ToRegistry = Annotated[
    Path, option("--registry", "DIR", "The registry's folder, or a checkout of it.")
]
Keys = Annotated[
    list[Path] | None,
    option("--key", "PATH", "Use this private key, or folder of keys, besides your own."),
]
Submit = Annotated[
    bool, flag("--submit", "Leave a signed submission for review. This needs only your own key.")
]
Kernels = Annotated[
    list[Path] | None, option("--kernel", "IMAGE", "A kernel that the packs must compile for.")
]
