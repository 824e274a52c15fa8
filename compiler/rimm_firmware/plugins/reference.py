"""The reference page of a catalog, and the same facts as data."""

import json

from rimm_compiler.plugins.loader import Catalog, Plugin
from rimm_compiler.plugins.manifest import Manifest, Parameter
from rimm_compiler.plugins.values import WORD
from rimm_firmware.plugins.generate import own_templates


def _default_of(parameter: Parameter) -> str:
    if parameter.default is None:
        return "none" if parameter.optional else "required"
    if parameter.default == WORD - 1:
        return "all bits"
    return f"`{json.dumps(parameter.default)}`"


def _traits(manifest: Manifest) -> list[str]:
    traits = {
        "one for each CPU": manifest.task.per_cpu,
        "split at granule boundaries": manifest.span and manifest.span.split,
        "resumed after the deadline": manifest.task.resume,
        "a mismatch is measured again": manifest.task.live,
    }
    return [text for text, holds in traits.items() if holds]


def _calls(plugin: Plugin) -> list[str]:
    """The signatures of the functions and measurements that it adds."""
    added = plugin.manifest.functions | plugin.manifest.measurements
    return [str(call.signature(plugin.call_name(name))) for name, call in added.items()]


def reference_page(catalog: Catalog) -> str:
    """The reference page of these primitives, in Markdown."""
    templates = own_templates().overlay()
    templates.filters = templates.filters | {
        "cell": lambda text: " ".join(text.split()).replace("|", "\\|"),
        "code": lambda text: f"`{text}`",
        "default_of": _default_of,
        "traits": _traits,
    }
    manifests = [plugin.manifest for plugin in catalog]
    calls = {plugin.identity: _calls(plugin) for plugin in catalog}
    return templates.get_template("reference.md.j2").render(manifests=manifests, calls=calls)


def describe(plugin: Plugin) -> dict[str, object]:
    """A primitive's identity and manifest, as `rimm plugin list --json` gives them."""
    manifest = plugin.manifest
    return {
        **manifest.bundle_entry().to_json(),
        "summary": manifest.plugin.summary,
        "folder": str(plugin.folder),
        "reads": manifest.plugin.reads,
        "judge": manifest.judge.kind,
        "license": manifest.plugin.license,
        "compile_step": manifest.compile and manifest.compile.step,
        "calls": _calls(plugin),
        "parameters": {
            name: value.model_dump(exclude_unset=True)
            for name, value in manifest.parameters.items()
        },
    }
