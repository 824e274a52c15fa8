"""The catalogue: static pages, built only from what a registry's signatures cover."""

from rimm_registry.site.build import DEFAULT_FOLDER, build_site

__all__ = ["DEFAULT_FOLDER", "build_site"]
