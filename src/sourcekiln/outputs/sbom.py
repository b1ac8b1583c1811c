"""A CycloneDX 1.6 bill of materials, from manifests alone. It has no time in it."""

import json
import re
import uuid
from collections.abc import Sequence
from urllib.parse import quote

from sourcekiln.model.manifest import Component, Manifest
from sourcekiln.outputs.known_libraries import cpe_of, known_as

Json = dict[str, object]


def _reference(component: Component) -> str:
    return f"{component.kind}:{component.name}:{component.sha256 or component.version}"


def _component(component: Component) -> Json:
    entry: Json = {"type": "library", "bom-ref": _reference(component), "name": component.name}
    if component.version:
        entry["version"] = component.version
    if component.origin:
        entry["description"] = f"{component.kind} from {component.origin}"
    if component.sha256:
        entry["hashes"] = [{"alg": "SHA-256", "content": component.sha256}]
    known = known_as(component.name)
    entry["licenses"] = _licences(component.license or known.license)
    entry["purl"] = component.purl or _generic(component.name, component.version)
    if component.kind == "package":
        entry["purl"] = f"pkg:conda/{component.name}@{quote(component.version)}?channel=conda-forge"
    if cpe := cpe_of(component.product or known.cpe, component.version):
        entry["cpe"] = cpe
    if component.patches:
        entry["pedigree"] = {
            "patches": [{"type": "unofficial", "diff": {"url": quote(name)}} for name in component.patches],
            "notes": "\n".join(f"{name}: {digest}" for name, digest in component.patches.items()),
        }
    return entry


def _licences(name: str) -> list[Json]:
    if re.fullmatch(r"[\w.+()-]+( (AND|OR|WITH) [\w.+()-]+)*", name):
        return [{"expression": name}]
    return [{"license": {"name": name or "NOASSERTION"}}]


def _generic(name: str, version: str) -> str:
    return f"pkg:generic/{quote(name, safe='')}" + (f"@{quote(version, safe='')}" if version else "")


def _target(manifest: Manifest) -> Json:
    return {
        "type": "library",
        "bom-ref": f"recipe:{manifest.recipe}",
        "name": manifest.target,
        "version": manifest.version,
        "purl": _generic(manifest.target, manifest.version),
        "licenses": _licences(manifest.components[0].license if manifest.components else ""),
        "properties": [{"name": f"kiln:{name}", "value": value} for name, value in manifest.inputs.items()],
    }


def bill_of_materials(stack: Sequence[Manifest]) -> bytes:
    """The last manifest is the subject; the others are its dependencies."""
    *below, subject = stack
    components = {_reference(each): _component(each) for manifest in stack for each in manifest.components}
    bom = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, subject.key).urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "sourcekiln"}]},
            "component": _target(subject),
        },
        "components": [*map(_target, below), *components.values()],
        "dependencies": [
            {
                "ref": f"recipe:{manifest.recipe}",
                "dependsOn": [*(f"recipe:{name}" for name in manifest.depends), *map(_reference, manifest.components)],
            }
            for manifest in stack
        ],
    }
    return json.dumps(bom, indent=1).encode() + b"\n"
