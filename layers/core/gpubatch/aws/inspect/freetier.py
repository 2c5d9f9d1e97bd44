"""The account's plan."""

from gpubatch.aws.clients import calling
from gpubatch.aws.inspect.reads import Reads
from gpubatch.domain.diagnosis.waiting.free_plan import PLAN_REGION


class PlanReads(Reads):
    def on_free_plan(self) -> bool:
        if not self._aws.is_commercial:  # The other partitions have no Free plan.
            return False
        with calling("freetier:GetAccountPlanState", ignoring=["ResourceNotFoundException"]):
            client = self._aws.client("freetier", region=PLAN_REGION, timeouts=self._timeouts)
            return bool(client.get_account_plan_state()["accountPlanType"] == "FREE")
        return False  # The account is older than the plans.
