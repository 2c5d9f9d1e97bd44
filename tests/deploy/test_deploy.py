import json

G_ON_DEMAND, G_SPOT, P_ON_DEMAND = "L-DB2E81BA", "L-3819A6DF", "L-417A185B"


def test_an_empty_account_gets_a_stack_that_answers_and_a_request_for_quota(account):
    account.quotas = {G_ON_DEMAND: 0, G_SPOT: 0, P_ON_DEMAND: 0}
    account.open_requests = {G_SPOT: 4}

    done = account.run("deploy", "-p", "AlertEmail=team@example.com", "--yes", "--request-quotas", "--json")

    assert done.returncode == 0, done.stderr
    build, deploy = account.sam_calls
    assert {
        "template.yaml",
        "functions/api/api_handler.py",
        "layers/core/Makefile",
        "layers/core/requirements.txt",
        "layers/core/trim_models.py",
        "layers/core/gpubatch/runner/bundle.py",
    } <= set(build["files"])
    assert {'AlertEmail="team@example.com"', 'EnableT4="true"', 'ImageId=""'} <= set(deploy["arguments"])
    printed = json.loads(done.stdout)
    assert printed["outputs"]["ApiUrl"] == account.url
    assert "us-east-1a" in printed["parameters"]["Zones"]
    assert account.signed_api_calls == 1
    assert account.open_requests == {G_ON_DEMAND: 8, G_SPOT: 4}
    assert "An earlier request is still open." in done.stderr
    assert f"--quota-code {P_ON_DEMAND} --desired-value 96" in done.stderr
    assert f"gpubatch doctor --stack {account.stack}" in done.stderr
    assert done.stderr.endswith(f"gpubatch verify --stack {account.stack}\n")
    assert "Not checked" not in done.stderr


def test_a_dry_run_builds_with_the_stacks_earlier_values_and_changes_nothing(account):
    account.has_stack({"MaxVcpus": "32", "Zones": "us-east-1f"})
    account.quotas = {G_ON_DEMAND: 0, G_SPOT: None}

    done = account.run("deploy", "--dry-run", "--request-quotas", "--json")

    assert done.returncode == 0, done.stderr
    assert [call["command"] for call in account.sam_calls] == ["build"]
    parameters = json.loads(done.stdout)["parameters"]
    assert parameters["MaxVcpus"] == "32"
    assert parameters["Zones"].startswith("us-east-1f")
    assert account.open_requests == {}
    assert "All G and VT Spot Instance Requests was not checked" in done.stderr


def test_with_no_terminal_and_no_yes_nothing_is_deployed(account):
    done = account.run("deploy")

    assert (done.returncode, account.sam_calls) == (2, [])
    assert "--yes" in done.stderr


def test_a_failed_build_is_not_deployed(account):
    done = account.run("deploy", "--yes", SAM_FAILS="build")

    assert done.returncode == 1
    assert [call["command"] for call in account.sam_calls] == ["build"]


def test_a_failed_deploy_is_an_error(account):
    done = account.run("deploy", "--yes", SAM_FAILS="deploy")

    assert done.returncode == 1
    assert "sam deploy failed" in done.stderr


def test_a_stack_whose_api_does_not_answer_is_not_called_ready(account):
    account.api_status = 403

    done = account.run("deploy", "--yes")

    assert done.returncode == 1
    assert f"aws logs tail /gpubatch/{account.stack}/functions" in done.stderr


def test_someone_elses_stack_is_neither_updated_nor_destroyed(account):
    account.has_stack().description = "The company's web site"

    for command in ("deploy", "destroy"):
        done = account.run(command, "--yes")

        assert done.returncode == 1
        assert "is not gpubatch's" in done.stderr
    assert account.sam_calls == []
    assert account.cloudformation.status == "CREATE_COMPLETE"


def test_a_shell_that_is_set_up_for_the_local_stack_is_not_taken_for_an_account(account):
    done = account.run("deploy", "--yes", "-p", "AllowConnect=true", GPUBATCH_API_URL=account.url)

    assert (done.returncode, account.sam_calls) == (2, [])
    assert done.stderr.endswith("  gpubatch local --parameter AllowConnect=true\n")
