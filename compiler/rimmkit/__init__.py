"""What the verbs of `rimm` do, as a typed Python API. Nothing in it prints or exits.

`__init__.pyi` lists the names. Each is imported when it is first used, so a program that only
asks a node for its status does not wait for the compiler to load.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
