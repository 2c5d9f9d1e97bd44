"""Runs a round of the watchdog: every minute, and when Batch says that a queue is blocked.

On a second, slower schedule it renews the account's cached prices and quotas instead.
"""

import gpubatch.cold_start  # noqa: F401

# isort: split
import time

from aws_lambda_powertools.utilities.data_classes import EventBridgeEvent, event_source
from aws_lambda_powertools.utilities.typing import LambdaContext

from gpubatch.aws.inspect import AwsInspector
from gpubatch.domain.job.batch_job import parse_batch_job
from gpubatch.services.diagnosis.diagnose import Diagnostician
from gpubatch.services.watchdog.rounds import note_blocked, run_round
from gpubatch.services.watchdog.watched import QueueWatch
from gpubatch.telemetry import instrumented, logger
from gpubatch.wiring import shared_aws, wired

WIND_DOWN_SECONDS = 8  # Calls that are under way at the deadline get this long to finish.


@instrumented
@event_source(data_class=EventBridgeEvent)
def handler(event: EventBridgeEvent, context: LambdaContext) -> None:
    backend = wired()
    # The schedules send their own input, which lacks the fields of an EventBridge event.
    if event.get("refresh"):
        for failure in backend.placer.renew():
            logger.warning(failure)
        return
    if event.get("detail-type") == "Batch Job Queue Blocked":
        note_blocked(backend, parse_batch_job(event.detail))
    deadline = backend.now() + context.get_remaining_time_in_millis() / 1000 - WIND_DOWN_SECONDS
    inspector = AwsInspector(shared_aws())
    diagnoser = Diagnostician(inspector, time.time)  # A round's diagnoses share its facts.
    run_round(backend, diagnoser, deadline, QueueWatch(backend, inspector, diagnoser, deadline).run)
