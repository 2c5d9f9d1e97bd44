"""S3, as the functions use it: small objects, listings, links and a bucket's events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpubatch.aws.clients import Aws, calling
from gpubatch.domain.base.locations import Location
from gpubatch.domain.launch.mount_targets import MountNetwork
from gpubatch.domain.launch.volumes import FileSystem
from gpubatch.services.ports import StoredObject

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

LINK_SECONDS = 3600
_OTHER_NOTIFICATIONS = ("TopicConfigurations", "QueueConfigurations", "LambdaFunctionConfigurations")


class AwsStorage:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    @property
    def _client(self) -> S3Client:
        client: S3Client = self._aws.client("s3", links=True)
        return client

    def read(self, place: Location, limit: int) -> bytes | None:
        with calling("s3:GetObject", ignoring=[404]):
            answer = self._client.get_object(Bucket=place.bucket, Key=place.key)
            with answer["Body"]:
                # Only a read to the end checks the length, and so notices a connection that broke.
                return answer["Body"].read(None if answer["ContentLength"] <= limit else limit)
        return None

    def write(self, place: Location, content: bytes) -> None:
        with calling("s3:PutObject"):
            self._client.put_object(Bucket=place.bucket, Key=place.key, Body=content)

    def exists(self, place: Location, version_id: str | None = None) -> bool:
        return self.size(place, version_id) is not None

    def size(self, place: Location, version_id: str | None = None) -> int | None:
        version: Any = {"VersionId": version_id} if version_id else {}
        with calling("s3:GetObject", ignoring=[404]):
            return self._client.head_object(Bucket=place.bucket, Key=place.key, **version)["ContentLength"]
        return None

    def listing(self, folder: Location, after: str | None, limit: int) -> tuple[list[StoredObject], bool]:
        start: Any = {"StartAfter": after} if after else {}
        with calling("s3:ListBucket"):
            page = self._client.list_objects_v2(
                Bucket=folder.bucket, Prefix=folder.key, MaxKeys=limit, **start
            )
            # A page can be empty and still not the last, as when it spans only delete markers.
            while page["IsTruncated"] and not page.get("Contents"):
                page = self._client.list_objects_v2(
                    Bucket=folder.bucket,
                    Prefix=folder.key,
                    MaxKeys=limit,
                    ContinuationToken=page["NextContinuationToken"],
                )
        found = [
            StoredObject(one["Key"], one["Size"], one["ETag"].strip('"')) for one in page.get("Contents", [])
        ]
        return found, page["IsTruncated"]

    def link(self, place: Location) -> str:
        return self._client.generate_presigned_url(
            "get_object", Params={"Bucket": place.bucket, "Key": place.key}, ExpiresIn=LINK_SECONDS
        )

    def mount_network(self, system: FileSystem, subnet_ids: Sequence[str]) -> MountNetwork | None:
        from gpubatch.aws.file_systems import read_mount_network  # Only an apply with `mounts` needs it.

        return read_mount_network(self._aws, system, subnet_ids)

    def region_of(self, bucket: str) -> str | None:
        with calling("s3:ListBucket", ignoring=[404]):
            return self._client.head_bucket(Bucket=bucket).get("BucketRegion") or self._aws.region
        return None

    def turn_on_events(self, bucket: str) -> bool:
        with calling("s3:GetBucketNotification"):
            present: Any = self._client.get_bucket_notification_configuration(Bucket=bucket)
        if "EventBridgeConfiguration" in present:
            return False
        # A put replaces the whole configuration, so the rest goes back as it was, with no new test messages.
        wanted: Any = {name: present[name] for name in _OTHER_NOTIFICATIONS if name in present}
        wanted["EventBridgeConfiguration"] = {}
        with calling("s3:PutBucketNotification"):
            self._client.put_bucket_notification_configuration(
                Bucket=bucket,
                NotificationConfiguration=wanted,
                SkipDestinationValidation=True,
            )
        return True
