"""What `gpubatch gpus` says below its table."""

from gpubatch.domain.placement.account import AccountFacts
from gpubatch.domain.placement.gpu_listing import list_gpus
from gpubatch_cli.views.prices import show_gpus


def test_the_models_that_are_off_share_one_paragraph(capsys):
    show_gpus(list_gpus(AccountFacts(region="us-east-1", models=["T4"]), {}))

    shown = capsys.readouterr().out
    assert shown.count("gpubatch deploy") == 1
    assert "EnableA10080GB" in shown and "EnableT4" not in shown
