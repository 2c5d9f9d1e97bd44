import pytest

from gpubatch.domain.base.errors import Invalid


def faults(action, *arguments, **fields):
    """The message for each field that `action` refuses. It fails unless that raises `Invalid`."""
    with pytest.raises(Invalid) as refused:
        action(*arguments, **fields)
    return dict(refused.value.errors)
