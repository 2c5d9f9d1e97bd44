"""Whatever is put in any field, the error names that field, in our own words."""

import re

import pytest

from gpubatch.domain.base.errors import Invalid
from gpubatch.domain.base.validation import parse
from gpubatch.domain.hardware.resources import GpuRequest
from gpubatch.domain.workload import workload
from gpubatch.domain.workload.batching import UploadBatch
from gpubatch.domain.workload.mounts import Mount
from gpubatch.domain.workload.params import Param
from gpubatch.domain.workload.request import JobRequest, ResourceChanges

MODELS = [
    one for one in vars(workload).values() if isinstance(one, type) and one.__module__ == workload.__name__
]
MODELS += [GpuRequest, UploadBatch, Mount, Param, JobRequest, ResourceChanges]
WRONG = [None, True, 0, -1, 1.5, 10**30, "", "x y", "x" * 3000, [], [[]], ["a"] * 1100, {}, {"x y": []}]
WRONG.append({f"k{n}": "a" for n in range(300)})
JARGON = re.compile(r"not valid|should|[Ii]nstance|[Dd]ictionary|validation|Value error|\[A-Z|\[0-9|\\[wd]")


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_no_error_has_a_pattern_or_pydantics_words(model):
    names, errors = [field.alias or name for name, field in model.model_fields.items()], []
    for name in names:
        for value in WRONG:
            try:
                parse(model, {name: value})
            except Invalid as invalid:
                errors += invalid.errors

    assert errors
    assert {error for error in errors if JARGON.search(error.message)} == set()
    # pydantic adds the member of a union, such as `int`, to a field's name.
    assert {field for field, _ in errors if re.search(r"\.(int|float|str|bool)$|\[", field)} == set()
