"""Turns an HTTP request into a boto3-shaped call, and a boto3-shaped answer back into HTTP."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from botocore.utils import parse_timestamp
from moto.core.exceptions import ServiceException
from moto.core.model import OperationModel
from moto.core.parse import PROTOCOL_PARSERS
from moto.core.request import Request as MotoRequest
from moto.core.request import determine_request_protocol
from moto.core.routing import get_service_router
from moto.core.serialize import get_serializer_class
from moto.core.utils import get_service_model

from gpubatch_local.errors import AwsError
from gpubatch_local.wire.identity import Identity
from gpubatch_local.wire.server import Request, Response

Params = dict[str, Any]

# A signature's service -> botocore's name, where they differ.
_RENAMED = {"elasticfilesystem": "efs", "monitoring": "cloudwatch", "servicequotas": "service-quotas"}
_SIGNING_NAMES = {
    *("autoscaling", "batch", "cloudformation", "dynamodb", "ec2", "ecr", "ecs", "events", "freetier"),
    *("iam", "kms", "lambda", "logs", "pricing", "s3", "scheduler", "secretsmanager"),
    *("sns", "sqs", "ssm", "sts"),
}
SERVICES = {name: name for name in _SIGNING_NAMES} | _RENAMED


@dataclass(frozen=True)
class Call:
    service: str
    operation: str
    params: Params
    region: str
    caller: Identity
    request: Request
    model: OperationModel
    protocol: str


Handler = Callable[[Call], Params | Response]


def moto_request(request: Request, service: str, region: str) -> MotoRequest:
    """The request as moto should see it: already authenticated, and without the headers that configure moto."""
    headers = {name: value for name, value in request.headers.items() if not name.startswith("x-moto-")}
    headers["authorization"] = f"AWS4-HMAC-SHA256 Credential=local/0/{region}/{service}/aws4_request"
    headers.pop("content-length", None)
    if service == "s3" and headers.get("content-type", "").startswith(("application/x-www", "multipart/")):
        # moto would take the object's bytes for a form.
        headers["content-type"] = "binary/octet-stream"
    url = f"http://{headers.get('host', 'localhost')}{request.target}"
    return MotoRequest.from_primitives(request.method, url, headers, request.body)


def decode(request: Request, service: str, region: str, caller: Identity) -> Call:
    # An object's bytes say nothing about which call this is, and may be large.
    is_object = service == "s3" and request.method == "PUT"
    wrapped = moto_request(
        Request(request.method, request.target, request.headers, b"") if is_object else request,
        service,
        region,
    )
    try:
        model, url_params = get_service_router(service).match(wrapped)
        protocol = determine_request_protocol(get_service_model(service), wrapped)
        parser = PROTOCOL_PARSERS[protocol](model, timestamp_parser=parse_timestamp)
        params = parser.parse(
            {
                "method": wrapped.method,
                "values": wrapped.values,
                "headers": wrapped.headers,
                "body": wrapped.data,
                "url_path": wrapped.path,
                "url_params": url_params,
            }
        )
    except Exception as error:
        raise AwsError("SerializationException", f"This is not a valid {service} request: {error}") from error
    return Call(service, str(model.name), params, region, caller, request, model, protocol)


def encode(call: Call, answer: Params) -> Response:
    return _serialize(call.service, call.protocol, call.model, answer)


def encode_error(request: Request, service: str, error: AwsError) -> Response:
    model = get_service_model(service)
    try:
        protocol = determine_request_protocol(model, moto_request(request, service, ""))
    except NotImplementedError:
        protocol = str(model.protocol)
    failure = ServiceException(error.code, error.message)
    response = _serialize(service, protocol, OperationModel({}, model), failure)
    response.status = error.status
    return response


def as_response(status: int, headers: Any, body: str | bytes | None) -> Response:
    """Converts moto's (status, headers, body)."""
    named = {name.lower(): str(value) for name, value in dict(headers).items()}
    named.pop("status", None)
    named.setdefault("x-amzn-requestid", str(uuid.uuid4()))
    return Response(int(status), named, body.encode() if isinstance(body, str) else bytes(body or b""))


def _serialize(service: str, protocol: str, model: OperationModel, result: object) -> Response:
    serializer = get_serializer_class(service, protocol)(model, value_picker=_pick)
    answer = serializer.serialize(result)
    return as_response(answer["status_code"], answer["headers"], answer["body"])


def _pick(context: Any) -> Any:
    # moto's own picker would answer a member named `values` or `items` with the dictionary's method.
    holder = context.obj
    return holder.get(context.key) if isinstance(holder, dict) else getattr(holder, context.key.lower(), None)
