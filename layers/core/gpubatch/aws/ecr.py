"""ECR: whether an image exists, its digest, and the platforms that it is built for."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from gpubatch.aws.clients import Aws, calling, fetch
from gpubatch.domain.base.errors import CallFailed
from gpubatch.services.ports import Image

if TYPE_CHECKING:
    from mypy_boto3_ecr import ECRClient

_IMAGE = re.compile(
    r"(?P<account>\d{12})\.dkr[.-]ecr(?:-fips)?\.(?P<region>[a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)"
    r"/(?P<repository>[^:@]+)(?::(?P<tag>[^@]+))?(?:@(?P<digest>.+))?"
)
_MEDIA_TYPES = [
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
]
_MISSING = ("ImageNotFound", "ImageTagDoesNotMatchDigest", "InvalidImageTag", "InvalidImageDigest")


class AwsRegistry:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def knows(self, image: str) -> bool:
        return _IMAGE.fullmatch(image) is not None

    def find(self, image: str) -> Image | None:
        name = _IMAGE.fullmatch(image)
        assert name, "only for an image that `knows` accepts"
        client: ECRClient = self._aws.client("ecr", region=name["region"], timeouts="short")
        repository: Any = {"registryId": name["account"], "repositoryName": name["repository"]}
        wanted: Any = (
            {"imageDigest": name["digest"]} if name["digest"] else {"imageTag": name["tag"] or "latest"}
        )
        answer = None
        with calling("ecr:BatchGetImage", ignoring=["RepositoryNotFoundException"]):
            answer = client.batch_get_image(**repository, imageIds=[wanted], acceptedMediaTypes=_MEDIA_TYPES)
        if answer is None:
            return None
        for failure in answer.get("failures", []):
            if failure["failureCode"] not in _MISSING:
                raise CallFailed(
                    "ecr:BatchGetImage", failure["failureCode"], failure.get("failureReason", ""), 400
                )
        if not answer["images"]:
            return None
        found = answer["images"][0]
        return Image(found["imageId"]["imageDigest"], _platforms(client, repository, found["imageManifest"]))


def _platforms(client: ECRClient, repository: Any, manifest_text: str) -> list[str] | None:
    try:
        manifest = json.loads(manifest_text)
        if "manifests" in manifest:
            platforms = [entry["platform"] for entry in manifest["manifests"]]
        else:  # a single image names its platform only in its configuration, which is a blob of its own
            with calling("ecr:GetDownloadUrlForLayer"):
                blob = client.get_download_url_for_layer(
                    **repository, layerDigest=manifest["config"]["digest"]
                )
            platforms = [json.loads(fetch("ecr:GetDownloadUrlForLayer", blob["downloadUrl"]))]
        # Docker files its attestations under unknown/unknown.
        return [f"{one['os']}/{one['architecture']}" for one in platforms if one["os"] != "unknown"]
    except (CallFailed, ValueError, KeyError, TypeError):
        return None
