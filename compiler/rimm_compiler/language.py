"""Assembles the language: every module that adds to it, and every system, is listed here."""

from rimm_compiler.library import functions, image, tampers
from rimm_compiler.library.walks import aggregates, descent, groups, tracking, views
from rimm_compiler.library.walks import functions as walk_functions
from rimm_compiler.library.walks import measurements as walk_measurements
from rimm_compiler.library.walks import tampers as walk_tampers
from rimm_compiler.lowering.extension import Language
from rimm_compiler.os.linux import system as linux
from rimm_compiler.os.xen import system as xen

LANGUAGE = Language(
    extensions=(
        functions.EXTENSION,
        image.EXTENSION,
        tampers.EXTENSION,
        aggregates.EXTENSION,
        descent.EXTENSION,
        groups.EXTENSION,
        tracking.EXTENSION,
        walk_functions.EXTENSION,
        walk_measurements.EXTENSION,
        walk_tampers.EXTENSION,
        views.EXTENSION,
        *linux.EXTENSIONS,
        *xen.EXTENSIONS,
    ),
    systems={"linux": linux.SYSTEM, "xen": xen.SYSTEM},
)
