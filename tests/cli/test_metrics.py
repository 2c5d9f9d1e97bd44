"""Metrics and progress in a terminal."""

import math

from gpubatch_cli.views.metrics import progress_text, show_series
from tests.cli.jobs import job


def test_progress_has_the_time_left_and_the_cost_by_the_end():
    progress = {"done": 1999, "total": 2000, "eta_seconds": 3725, "projected_usd": 1.5}

    assert progress_text(job("a", progress=progress)) == "1,999 of 2,000 (99%), 1h2m left, $1.50 by the end"


def test_the_table_shows_where_a_series_diverged(capsys):
    show_series({"[red]loss": [(1, 1e308), (2, -1e308), (3, math.nan)]})

    *cells, trend = capsys.readouterr().out.splitlines()[1].split()
    assert (cells, trend[2:]) == (["[red]loss", "NaN", "-1e+308", "1e+308"], "!")
