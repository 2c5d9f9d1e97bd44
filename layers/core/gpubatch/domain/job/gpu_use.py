"""What a finished job is told about the use that it made of its GPU."""

from gpubatch.domain.base.units import format_duration
from gpubatch.domain.hardware.catalogue import GPU_MODELS
from gpubatch.domain.job.report import GpuUse
from gpubatch.domain.placement.placement import Placement

_LONG_ENOUGH_SECONDS = 120  # loading a model takes up most of a shorter run
_MOST_SECONDS_A_SAMPLE = 20  # Past this, over half of the readings failed.
_IDLE_PERCENT, _LIGHT_PERCENT = 10, 40
_MEMORY_HEADROOM = 1.25
_WORTHWHILE_SAVING = 0.1


def gpu_use_warnings(placement: Placement, use: GpuUse, least_capability: float | None = None) -> list[str]:
    """Says when the GPU was paid for and hardly used."""
    if (
        not placement.gpu
        or use.seconds < _LONG_ENOUGH_SECONDS
        or use.seconds > use.samples * _MOST_SECONDS_A_SAMPLE
    ):
        return []
    run, mean = format_duration(use.seconds), use.utilization_mean
    if use.utilization_max < 1:
        return [
            f"The GPU sat idle for the whole run ({run}). Check that the code moves its work to the GPU;"
            " if it needs none, `gpu: 0` costs much less."
        ]
    warnings = []
    if mean < _IDLE_PERCENT:
        warnings.append(
            f"The GPU sat mostly idle: {mean:.0f}% busy on average over {run}. Loading data is the usual"
            " cause; try more loader workers or a larger batch."
        )
    if mean < _LIGHT_PERCENT and (
        cheaper := _cheaper_model(placement, use.memory_peak_mib, least_capability or 0)
    ):
        model, saving = cheaper
        asked = model if placement.count == 1 else f"{model}:{placement.count}"
        warnings.append(
            f"A cheaper GPU would probably do: the {placement.gpu} was {mean:.0f}% busy and used at most"
            f" {use.memory_peak_mib:,.0f} MiB. `gpu: {asked}` costs about {saving:.0%} less an hour."
        )
    return warnings


def _cheaper_model(
    placement: Placement, peak_mib: float, least_capability: float
) -> tuple[str, float] | None:
    """The cheapest with room for what the job used, and the share of the price that it saves."""
    entry_usd = {
        model.name: min(prices)
        for model in GPU_MODELS
        if model.name == placement.gpu or model.memory_mib >= peak_mib * _MEMORY_HEADROOM
        if model.compute_capability >= least_capability
        if (prices := [host.list_usd for host in model.hosts() if host.gpus >= placement.count])
    }
    if placement.gpu not in entry_usd:
        return None
    cheapest = min(entry_usd, key=lambda model: entry_usd[model])
    saving = 1 - entry_usd[cheapest] / entry_usd[placement.gpu]
    return (cheapest, saving) if saving >= _WORTHWHILE_SAVING else None
