"""The one table. Each item keeps its content as JSON in `body`; other attributes exist for keys and conditions."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gpubatch.aws.clients import Aws, calling
from gpubatch.domain.base.errors import CallFailed

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

Item = dict[str, Any]  # with DynamoDB's type tags
Pause = Callable[[float], None]

IF_ABSENT = {"ConditionExpression": "attribute_not_exists(pk)"}

_ROUNDS = 7
# DynamoDB takes at least one write of a batch, or refuses the call. A large batch of files needs hundreds of
# such calls, on a table that its own uploads keep busy, and all are made again if one gives up.
_WRITE_ROUNDS = 25
_LONGEST_PAUSE_SECONDS = 1.6


def tagged(**values: str | float | None) -> Item:
    return {
        name: {"S": value} if isinstance(value, str) else {"N": str(value)}
        for name, value in values.items()
        if value is not None
    }


def expression_values(**values: str | float) -> Item:
    return {f":{name}": value for name, value in tagged(**values).items()}


def only_if(condition: str, **values: str | float) -> dict[str, Any]:
    return {"ConditionExpression": condition, "ExpressionAttributeValues": expression_values(**values)}


def next_version(version: int) -> dict[str, Any]:
    """The condition for writing this version of an item."""
    return IF_ABSENT if version == 1 else only_if("version = :v", v=version - 1)


def adding(pk: str, *, expires_at: int | None = None, **amounts: int) -> dict[str, Any]:
    """The update that adds to a counter, and makes it if need be."""
    fixed = {"format": 1} | ({"expires_at": expires_at} if expires_at else {})
    sets = ", ".join(f"#{name} = :{name}" for name in fixed)
    return {
        "Key": tagged(pk=pk, sk="-"),
        "UpdateExpression": f"SET {sets} ADD " + ", ".join(f"{name} :{name}" for name in amounts),
        "ExpressionAttributeNames": {f"#{name}": name for name in fixed},
        "ExpressionAttributeValues": expression_values(**fixed, **amounts),
    }


class Table:
    def __init__(self, aws: Aws, name: str) -> None:
        self._aws, self.name = aws, name

    @property
    def _client(self) -> DynamoDBClient:
        client: DynamoDBClient = self._aws.client("dynamodb")
        return client

    def get(self, pk: str, sk: str) -> Item | None:
        with calling("dynamodb:GetItem"):
            return self._client.get_item(
                TableName=self.name, Key=tagged(pk=pk, sk=sk), ConsistentRead=True
            ).get("Item")

    def get_many(self, keys: Sequence[Item]) -> list[Item]:
        items: list[Item] = []
        request: Any = {self.name: {"Keys": keys, "ConsistentRead": True}}
        for _ in _rounds("dynamodb:BatchGetItem"):
            with calling("dynamodb:BatchGetItem"):
                answer = self._client.batch_get_item(RequestItems=request)
            items += answer["Responses"].get(self.name, [])
            if not (request := answer.get("UnprocessedKeys")):
                break
        return items

    def put(self, item: Item, **condition: Any) -> bool:
        """False if the condition does not hold."""
        return self._write("dynamodb:PutItem", "put_item", Item=item, **condition) is not None

    def write_many(
        self, *, put: Sequence[Item] = (), delete: Sequence[Item] = (), pause: Pause = time.sleep
    ) -> None:
        """Up to 25 in all, with no conditions. `delete` has keys."""
        writes = [{"PutRequest": {"Item": item}} for item in put]
        request: Any = {self.name: writes + [{"DeleteRequest": {"Key": key}} for key in delete]}
        for _ in _rounds("dynamodb:BatchWriteItem", _WRITE_ROUNDS, pause):
            try:
                with calling("dynamodb:BatchWriteItem"):
                    answer = self._client.batch_write_item(RequestItems=request)
            except CallFailed as error:
                if error.throttled:
                    continue
                raise
            if not (request := answer.get("UnprocessedItems")):
                break

    def delete(self, pk: str, sk: str, **condition: Any) -> None:
        self._write("dynamodb:DeleteItem", "delete_item", Key=tagged(pk=pk, sk=sk), **condition)

    def update(self, change: dict[str, Any]) -> Item:
        answer = self._write("dynamodb:UpdateItem", "update_item", **change, ReturnValues="ALL_NEW")
        item: Item = answer["Attributes"]
        return item

    def transact(self, *steps: tuple[str, dict[str, Any]]) -> list[int]:
        """All or nothing. Gives the positions of the steps whose conditions did not hold."""
        items: Any = [{kind: {"TableName": self.name, **step}} for kind, step in steps]
        for _ in _rounds("dynamodb:TransactWriteItems"):
            with calling("dynamodb:TransactWriteItems"):
                try:
                    self._client.transact_write_items(TransactItems=items)
                    break
                except self._client.exceptions.TransactionCanceledException as cancelled:
                    codes = [one.get("Code") for one in cancelled.response.get("CancellationReasons", [])]
                    if failed := [at for at, code in enumerate(codes) if code == "ConditionalCheckFailed"]:
                        return failed
                    if "ValidationError" in codes:
                        raise
                    # Otherwise it met another transaction, or a throttle; the SDK retries neither.
        return []

    def page(self, **query: Any) -> tuple[list[Item], Item | None]:
        with calling("dynamodb:Query"):
            answer = self._client.query(TableName=self.name, **query)
        return answer["Items"], answer.get("LastEvaluatedKey")

    def query(self, **query: Any) -> Iterator[Item]:
        while True:
            items, last = self.page(**query)
            yield from items
            if last is None:
                return
            query["ExclusiveStartKey"] = last

    def partition(self, pk: str, **query: Any) -> Iterator[Item]:
        values = expression_values(pk=pk)
        return self.query(
            KeyConditionExpression="pk = :pk", ExpressionAttributeValues=values, ConsistentRead=True, **query
        )

    def _write(self, action: str, method: str, **request: Any) -> Any:
        for _ in _rounds(action):
            try:
                with calling(action):
                    return getattr(self._client, method)(TableName=self.name, **request)
            except CallFailed as error:
                if error.code == "ConditionalCheckFailedException":
                    break
                if error.code != "TransactionConflictException":
                    raise
        return None


def _rounds(action: str, count: int = _ROUNDS, pause: Pause = time.sleep) -> Iterator[int]:
    """Pauses between rounds, and raises as a throttle would if they run out."""
    for number in range(count):
        yield number
        pause(random.uniform(0, min(0.025 * 2**number, _LONGEST_PAUSE_SECONDS)))
    raise CallFailed(action, "Throttled", "the table stayed busy", 429)
