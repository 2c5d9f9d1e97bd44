from tests.runner.container import eventually


def test_each_named_input_has_its_own_path_in_the_command_and_in_a_variable(container, s3):
    s3.put("one/data.txt", b"first")
    s3.put("two/data.txt", b"second")
    show = """
import os, sys
for path in sys.argv[1], os.environ["GPUBATCH_INPUTS_MY_FOLDER"] + "/data.txt", os.environ["GPUBATCH_INPUT"]:
    print(open(path).read(), end="")
"""

    outcome = container.run(
        [["python3"], ["-c"], [show], [{"path": "inputs.file"}]],
        input={"uri": "s3://stack/one/data.txt"},
        inputs={"file": {"uri": "s3://stack/two/data.txt"}, "my_folder": {"uri": "s3://stack/one"}},
    )

    assert (outcome.exit_code, outcome.log.strip()) == (0, "secondfirstfirst")


def test_a_named_input_is_fetched_beside_the_main_one(container, s3):
    s3.put("main", b"1")
    s3.put("named", b"2")
    s3.when(
        lambda request: request.key == "main", lambda _: eventually(lambda: s3.calls("GET", "named")) and None
    )

    outcome = container.run_quick(
        "", input={"uri": "s3://stack/main"}, inputs={"a": {"uri": "s3://stack/named"}}
    )

    assert outcome.exit_code == 0 and len(s3.calls("GET", "main")) == 1


def test_a_named_input_that_is_gone_fails_the_job_before_its_command(container):
    outcome = container.run([["echo"], ["ran"]], inputs={"corpus": {"uri": "s3://stack/gone/"}})

    assert outcome.exit_code == 1 and "ran\n" not in outcome.log
    assert "s3://stack/gone/" in outcome.report["failure"]["evidence"][0]
