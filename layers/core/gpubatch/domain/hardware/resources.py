"""What a job asks of a host: GPUs, and the market that the host is bought in."""

import re
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpubatch.domain.base.hints import letters_of
from gpubatch.domain.base.model import Stored, UserInput, open_ended
from gpubatch.domain.base.units import Size, StoredSize
from gpubatch.domain.hardware.catalogue import MODELS, canonical_model

_SHORT_FORMS = (
    "write a count (1), a model (T4), both (A10G:4), a memory size (24GB), a compute capability (sm_80), "
    "or 0 for no GPU"
)
_ARCHITECTURE = re.compile(r"sm[_-]?(\d{1,2})(\d)", re.IGNORECASE | re.ASCII)
_MAX_MODELS = 32
_MEMORY = re.compile(r"[\d.]+ *[mgt]i?b?", re.IGNORECASE)


class Market(StrEnum):
    SPOT_FIRST = "spot-first"  # only ever asked for: a placement is in one of the other two
    SPOT = "spot"
    ON_DEMAND = "on-demand"

    @property
    def label(self) -> str:
        """`Spot` or `On-Demand`, as AWS writes them."""
        return self.value.title()


OpenMarket = Annotated[Market, open_ended(Market)]
MARKETS = (Market.SPOT, Market.ON_DEMAND)  # those that a host is bought in


def _market(value: object) -> Market:
    for market in Market:
        if letters_of(str(value)) == letters_of(market):
            return market
    raise ValueError("must be spot-first, spot or on-demand")


MarketInput = Annotated[Market, BeforeValidator(_market)]


def as_list(value: object) -> object:
    """One value may stand for a list of one."""
    return [value] if isinstance(value, str) else value


def _compute_capability(value: object) -> float:
    """`8`, `8.6`, or NVIDIA's `sm_86`."""
    text = str(value).strip()[:64]
    if found := _ARCHITECTURE.fullmatch(text):
        text = f"{found[1]}.{found[2]}"
    if not re.fullmatch(r"1?\d(\.\d)?", text, re.ASCII) or float(text) < 1:
        raise ValueError("must be a version such as 8.0, which bfloat16 needs, or 8.9")
    return float(text)


def _described(words: str) -> dict[str, Any]:
    """The fields that `L4`, `24GB` or `sm_80` stand for. Commas may join several."""
    asked: dict[str, Any] = {}
    for word in map(str.strip, words.split(",", _MAX_MODELS + 2)):
        name = "compute_capability" if _ARCHITECTURE.fullmatch(word) else "memory"
        if name == "memory" and not _MEMORY.fullmatch(word):
            if not word or re.fullmatch(r"\d{1,2}\.\d", word):
                raise ValueError(_SHORT_FORMS)
            asked.setdefault("models", []).append(canonical_model(word))
        elif asked.setdefault(name, word) != word:
            raise ValueError(f"gives {name} twice; keep the least that will do")
    return asked


class GpuSpec(Stored):
    """A `GpuRequest` that has been checked."""

    count: int = 1
    models: list[str] = []
    memory: StoredSize | None = None
    compute_capability: float | None = None


class GpuRequest(UserInput):
    count: int = Field(1, ge=0, le=1024, description="GPUs for the job; 0 runs it on a CPU host.")
    models: Annotated[list[Annotated[str, AfterValidator(canonical_model)]], BeforeValidator(as_list)] = (
        Field([], max_length=_MAX_MODELS, description="Acceptable models; any, if empty.")
    )
    memory: Size | None = Field(None, description="The least memory of each GPU.")
    compute_capability: Annotated[float, BeforeValidator(_compute_capability)] | None = Field(
        None, description="The least that will do, such as 8.0 for bfloat16."
    )

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        if isinstance(value, dict | cls):
            return value
        if isinstance(value, bool) or not isinstance(value, int | str):
            raise ValueError(_SHORT_FORMS)
        what, colon, count = (part.strip() for part in str(value).partition(":"))
        if not colon and re.fullmatch(r"-?\d{1,9}", what, re.ASCII):
            return {"count": int(what)}
        if not what or (colon and not re.fullmatch(r"\d{1,9}", count, re.ASCII)):
            raise ValueError(_SHORT_FORMS)
        return {**_described(what), "count": int(count or 1)}

    @model_validator(mode="after")
    def _no_gpu_has_no_model(self) -> "GpuRequest":
        if not self.count and (self.models or self.memory or self.compute_capability):
            raise ValueError("names a kind of GPU but a count of 0; write 0 alone for no GPU")
        return self

    @model_validator(mode="after")
    def _a_model_is_new_enough(self) -> "GpuRequest":
        newest = max((MODELS[name] for name in self.models or MODELS), key=lambda one: one.compute_capability)
        if newest.compute_capability < (self.compute_capability or 0):
            raise ValueError(
                f"asks for compute capability {self.compute_capability}, but the newest model that it allows, "
                f"{newest.name}, has {newest.compute_capability}; allow another model, or ask for less"
            )
        return self
