"""The JSON Schema of a workload file: the model's own, widened to the short forms that people write."""

from typing import Any

from gpubatch.domain.hardware.catalogue import GPU_MODELS
from gpubatch.domain.workload.fields import NAME_PATTERN
from gpubatch.domain.workload.workload import Workload

Schema = dict[str, Any]

_TEXT = {"type": ["string", "number", "boolean"]}  # an editor's YAML reads `3` and `true` as other types
_ONE_OR_MORE = ("suffix", "models", "notify", "include", "keep")


def workload_schema() -> Schema:
    schema = Workload.model_json_schema()
    for model in (schema, *schema["$defs"].values()):
        for name, field in model.get("properties", {}).items():
            field.pop("title", None)
            if field.get("default", "") is None:
                del field["default"]
            _widen(name, field)
    del schema["$defs"]["Param"]["required"]  # `type` can be inferred
    defaults = Workload(name="any", image="any", command=["any"]).spec().normal_form()
    for name in ("timeout", "checkpoint_every"):
        schema["properties"][name]["default"] = defaults[name]
    schema["properties"]["name"]["pattern"] = f"^{NAME_PATTERN}$"
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "gpubatch workload",
        "patternProperties": {r"^(x-|\$schema$)": {}},
    }


def _widen(name: str, field: Schema) -> None:
    if name not in ("gpu", "command", "setup", "resume_args", "env", *_ONE_OR_MORE):
        return
    written = {key: field.pop(key) for key in list(field) if key not in ("description", "default")}
    forms: list[Schema] = written.get("anyOf", [written])
    if name == "gpu":
        examples = [*(model.name for model in GPU_MODELS), "A10G:4", "24GB"]
        forms += [{"type": "integer", "minimum": 0}, {"type": "string", "examples": examples}]
    elif name == "env":
        forms[0]["additionalProperties"] = _TEXT
    elif name in _ONE_OR_MORE:
        forms.append(next(form["items"] for form in forms if "items" in form))
    else:
        forms[0]["items"] = _TEXT
        forms.append({"type": "string"})
    field["anyOf"] = forms
