"""The examples, really run as their READMEs say. Not named test_*, so only `make examples` runs it."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from tests.examples.shell import ENVIRONMENT, ROOT, local_stack
from tests.support.stack import wait_for

TICKETS = "examples/finetune/tickets.csv"
SPOKEN = (
    "Good morning, and welcome to the weekly meeting. Today we will talk about the budget and the new office. "
    "Please send your questions before Friday."
)


def with_frameworks(program, *arguments):
    """Runs Python where the frameworks are installed, and returns the JSON that it prints last."""
    done = subprocess.run(
        [ENVIRONMENT / "bin/python", "-c", f"import json, sys\n{program}", *arguments],
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def quoted(path):
    return shlex.quote(str(path))


def finish(shell, job_id):
    """Shows the job's log as it runs, and fails unless it succeeds."""
    print(shell.run(f"watch {job_id} --logs"))
    job = shell.json(f"status {job_id}")
    print(f"Result: {job['result']}")
    assert job["status"] == "SUCCEEDED"
    return job


def test_finetune_learns_to_sort_tickets_with_no_token(tmp_path):
    with local_stack(tmp_path) as shell:
        shell.run("apply examples/finetune")
        job = finish(shell, shell.json(f"submit finetune --input {TICKETS}")["id"])
        shell.run(f"download {job['id']} {quoted(tmp_path / 'tuned')}")

    assert job["result"]["accuracy"] >= 0.7  # chance is 0.25
    classify = """
from transformers import pipeline
print(json.dumps([one["label"] for one in pipeline("text-classification", sys.argv[1])(sys.argv[2:])]))"""
    unseen = ["Please refund the second payment on my invoice.", "The courier has not brought my parcel."]
    assert with_frameworks(classify, tmp_path / "tuned/model", *unseen) == ["billing", "delivery"]


def test_finetune_resumes_with_its_optimizer_after_losing_spot_hosts_and_keeps_its_token_secret(tmp_path):
    token = "hf_made_up_for_this_test"
    workload = shutil.copytree(ROOT / "examples/finetune", tmp_path / "finetune") / "workload.yaml"
    # The hub would refuse this token, so the job is told not to send it.
    text = workload.read_text().replace("# secrets:", "secrets:")
    workload.write_text(text.replace("env:\n", 'env:\n  HF_HUB_DISABLE_IMPLICIT_TOKEN: "1"\n'))

    with local_stack(tmp_path, "--scenario spot_interrupted") as shell:
        shell.aws("ssm").put_parameter(Name="/gpubatch/hf-token", Type="SecureString", Value=token)
        shell.run(f"apply {quoted(workload)}")
        # Too many epochs to finish, so that no machine is too quick to be interrupted.
        params = "-p model=sentence-transformers/all-MiniLM-L6-v2 -p epochs=1000 -p save_steps=70"
        job_id = shell.json(f"submit finetune --input {TICKETS} {params}")["id"]

        def attempts():
            return json.loads(shell.poll(f"status {job_id} --json"))["attempts"]

        def saved():
            listing = shell.aws("s3").list_objects_v2(Bucket=shell.bucket, Prefix=f"checkpoints/{job_id}/")
            return any(one["Key"].endswith("/index.json") for one in listing.get("Contents", []))

        def resumed():
            events = map(json.loads, shell.poll(f"logs {job_id} --json").splitlines())
            lines = (event["message"] for event in events if event["attempt"] == 3)
            log = "\n".join(line for line in lines if not line.startswith("gpubatch: "))
            return re.search(r"Resumed at step (\d+)\nEpoch (\d+): loss ([\d.]+), accuracy ([\d.]+)", log)

        # The scenario's ten seconds end before most machines have a checkpoint, so take a second host later.
        shell.wait_for(job_id, lambda: len(attempts()) == 2 and saved(), "its first checkpoint")
        ec2 = shell.aws("ec2")
        running = ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        ec2.terminate_instances(InstanceIds=[running["Reservations"][0]["Instances"][0]["InstanceId"]])
        found = shell.wait_for(job_id, resumed, "it resumed")
        print(found[0])

        shell.run(f"cancel {job_id}")
        wait_for(lambda: json.loads(shell.poll(f"status {job_id} --json"))["finished_at"], what="its end")
        shell.run(f"download {job_id} {quoted(tmp_path / 'kept')} --checkpoints")
        job, log = shell.json(f"status {job_id}"), shell.run(f"logs {job_id}")

    step, epoch, loss, accuracy = map(float, found.groups())
    assert [(one["market"], one["interrupted"]) for one in job["attempts"]] == [
        ("spot", True),
        ("spot", True),
        ("spot", False),
    ]
    assert step >= 70
    assert epoch == step // 7 + 1  # 112 rows make 7 steps
    assert loss < 0.7  # one epoch from scratch leaves it above 1.3
    assert accuracy >= 0.7
    read_steps = """
import torch
state = torch.load(sys.argv[1], map_location="cpu")
print(json.dumps([state["step"], int(state["optimizer"]["state"][0]["step"]), state["schedule"]["last_epoch"]]))"""
    saved_step, adam_steps, schedule_steps = with_frameworks(
        read_steps, tmp_path / "kept/checkpoint/state.pt"
    )
    print(f"The cancel saved step {saved_step}; the optimizer has counted {adam_steps}")
    assert saved_step == schedule_steps > step
    assert adam_steps > saved_step - step  # more than this attempt took; float16 may skip a few
    assert "HF_TOKEN is set: True" in log
    assert token not in log + json.dumps(job)


def test_uploaded_recordings_are_transcribed_in_one_job_which_names_the_broken_one(tmp_path):
    keys = ["inputs/drafts/weekly meeting.mp3", "inputs/drafts/june/weekly meeting.mp3"]
    with local_stack(tmp_path, "--watchdog-seconds 5") as shell:
        shell.run("apply examples/transcribe")
        s3 = shell.aws("s3")
        for name in ("agenda.txt", "broken.mp3"):
            s3.put_object(Bucket=shell.bucket, Key=f"inputs/drafts/{name}", Body=b"Not a recording.")
        for key in keys:
            s3.upload_file(str(ROOT / "examples/transcribe/sample.mp3"), shell.bucket, key)

        def ended():
            return [job for job in json.loads(shell.poll("list --json"))["jobs"] if job["finished_at"]]

        job = shell.json(f"status {wait_for(ended, timeout=1800, what='a job to end')[0]['id']}")
        print(shell.run(f"logs {job['id']}"), shell.run(f"status {job['id']}"))
        assert len(shell.json("list")["jobs"]) == 1
        transcripts = [
            [
                s3.get_object(Bucket=shell.bucket, Key=f"transcripts/{key}/{name}")["Body"].read().decode()
                for name in ("transcript.txt", "transcript.vtt")
            ]
            for key in keys
        ]

    assert (job["trigger"]["files"], job["diagnosis"]["code"]) == (3, "inputs_failed")
    assert job["diagnosis"]["summary"] == "1 of 3 input files failed: broken.mp3."
    for text, subtitles in transcripts:
        print(subtitles)
        assert len(set(words(text)) & set(words(SPOKEN))) >= 0.9 * len(set(words(SPOKEN)))
        assert re.match(r"WEBVTT\n\n00:00:00\.\d{3} --> 00:00:\d\d\.\d{3}\n\w", subtitles)


def test_the_sweep_finds_its_best_run_and_tensorboard_reads_every_log(tmp_path):
    with local_stack(tmp_path, "--parameter MaxVcpus=4") as shell:  # one host, so one job at a time
        shell.run("apply examples/sweep")
        grid = "--grid lr=0.0001,0.01 --grid filters=4,32"
        shell.run(f"submit sweep --input examples/digits/digits.csv {grid} --group first")
        shell.run(f"download --group first --to {quoted(tmp_path / 'runs')} --follow")
        print(shell.run("list --group first --sort result.loss"))
        jobs = shell.json("list --group first --sort result.loss")["jobs"]

    assert [job["status"] for job in jobs] == ["SUCCEEDED"] * 4
    losses = [job["result"]["loss"] for job in jobs]
    assert losses == sorted(losses)
    assert [job["params"]["lr"] for job in jobs] == [0.01, 0.01, 0.0001, 0.0001]
    assert jobs[0]["result"]["accuracy"] >= 0.95
    read_curves = """
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
runs = [EventAccumulator(folder, {"tensors": 0}).Reload().Tensors("epoch_loss") for folder in sys.argv[1:]]
print(json.dumps([[float(make_ndarray(point.tensor_proto)) for point in run] for run in runs]))"""
    curves = with_frameworks(
        read_curves, *(tmp_path / "runs" / job["id"] / "logs/validation" for job in jobs)
    )
    assert [len(curve) for curve in curves] == [15] * 4
    assert [curve[-1] for curve in curves] == pytest.approx(losses)


@pytest.mark.parametrize(("file", "name"), [("workload.yaml", "ask"), ("one-container.yaml", "ask-in-one")])
def test_the_model_server_answers_every_prompt(tmp_path, file, name):
    with local_stack(tmp_path) as shell:
        shell.run(f"apply examples/model-server/{file}")
        job = finish(shell, shell.json(f"submit {name} --input examples/model-server/prompts.txt")["id"])
        shell.run(f"download {job['id']} {quoted(tmp_path / 'answers')}")

    lines = (tmp_path / "answers/answers.jsonl").read_text().splitlines()
    print(*lines, sep="\n")
    assert job["result"]["answered"] == 3
    for line, expected in zip(lines, ["paris", "jupiter", "carbon dioxide"], strict=True):
        assert expected in json.loads(line)["answer"].lower()
