"""Creates the functions, and what invokes them."""

import json
import re

from gpubatch.template import Created, as_text
from gpubatch_local.deploy.resource import Creator, Resource
from gpubatch_local.functions.asynchronous import EventQueue
from gpubatch_local.functions.function import Function
from gpubatch_local.functions.queue_source import QueueSource
from gpubatch_local.iam.policy import Need
from gpubatch_local.names import REGION, arn
from gpubatch_local.services.http_api import STAGE, Route

VARIABLES_LIMIT = 4096


def layer(resource: Resource) -> Created:
    """The layer's code is the installed `gpubatch` package, which every worker can import."""
    resource.ignore("Content", "CompatibleArchitectures", "CompatibleRuntimes", "Description")
    return Created(arn("lambda", f"layer:{resource.name('LayerName')}:1"))


def function(resource: Resource) -> Created:
    name, properties, cloud = resource.name("FunctionName"), resource.properties, resource.cloud
    variables = {
        key: as_text(value) for key, value in properties.pop("Environment", {}).get("Variables", {}).items()
    }
    if len(json.dumps(variables, separators=(",", ":")).encode()) > VARIABLES_LIMIT:
        raise ValueError("the environment variables exceed Lambda's 4 KB limit")
    resource.ignore("Tags")
    config = {
        "FunctionName": name,
        "FunctionArn": arn("lambda", f"function:{name}"),
        "Version": "$LATEST",
        "State": "Active",
        "Environment": {"Variables": variables},
        "Layers": [{"Arn": each} for each in properties.pop("Layers", [])],
        "Timeout": int(properties.pop("Timeout", 3)),
        "MemorySize": int(properties.pop("MemorySize", 128)),
        "LoggingConfig": {"LogGroup": f"/aws/lambda/{name}"} | properties.pop("LoggingConfig", {}),
        **{
            key: properties.pop(key, None)
            for key in ("Role", "Handler", "Runtime", "Description", "Architectures")
        },
    }
    if not cloud.guard.admits_service("lambda", "sts:AssumeRole", config["Role"], config["FunctionArn"]):
        raise ValueError("The role defined for the function cannot be assumed by Lambda")
    folder = resource.config.project_root / properties.pop("Code")["S3Key"]
    if not folder.is_dir():
        raise ValueError(f"there is no folder {folder}")
    created = Function(cloud.platform, resource.logical_id, config, folder)
    cloud.functions.add(created, EventQueue(created, cloud.queues.send_as_role, cloud.background))
    created.warm()
    return Created(name, {"Arn": created.arn})


def permission(resource: Resource) -> Created:
    resource.cloud.functions.add_permission(resource.take_remaining() | {"StatementId": resource.logical_id})
    return Created(resource.logical_id)


def event_invoke_config(resource: Resource) -> Created:
    properties, cloud = resource.properties, resource.cloud
    resource.ignore("Qualifier")
    name = properties.pop("FunctionName")
    events = cloud.functions.event_queue(name)
    events.retries = int(properties.pop("MaximumRetryAttempts", events.retries))
    events.maximum_age = int(properties.pop("MaximumEventAgeInSeconds", events.maximum_age))
    events.on_failure = properties.pop("DestinationConfig", {}).get("OnFailure", {}).get("Destination")
    if events.on_failure:
        # Lambda makes this check at the deploy.
        cloud.guard.require(cloud.functions.get(name).identity, Need("sqs:SendMessage", events.on_failure))
    return Created(resource.logical_id)


def event_source_mapping(resource: Resource) -> Created:
    properties, cloud = resource.properties, resource.cloud
    resource.ignore("ScalingConfig", "MaximumBatchingWindowInSeconds")
    QueueSource(
        cloud.functions.get(properties.pop("FunctionName")),
        properties.pop("EventSourceArn"),
        int(properties.pop("BatchSize", 10)),
        "ReportBatchItemFailures" in properties.pop("FunctionResponseTypes", []),
        cloud.store,
    ).start(cloud.guard, cloud.background)
    return Created(resource.logical_id)


def http_api(resource: Resource) -> Created:
    api = resource.cloud.api
    for path, methods in resource.properties.pop("Body")["paths"].items():
        for method, operation in methods.items():
            integration = operation["x-amazon-apigateway-integration"]
            if operation.get("security") != [{"AWS_IAM": []}] or integration["payloadFormatVersion"] != "2.0":
                raise ValueError(f"{method.upper()} {path} must use IAM and payload format 2.0")
            [target] = re.findall(r"/functions/(.+)/invocations", integration["uri"])
            api.routes.append(Route("ANY" if method.endswith("any-method") else method.upper(), path, target))
    return Created(api.id, {"ApiId": api.id, "ApiEndpoint": api_endpoint(api.id)})


def api_endpoint(api_id: str) -> str:
    return f"https://{api_id}.execute-api.{REGION}.amazonaws.com"


def stage(resource: Resource) -> Created:
    if resource.take_remaining()["StageName"] != STAGE:
        raise ValueError(f"the local stack serves only the {STAGE} stage")
    return Created(STAGE)


CREATORS: dict[str, Creator] = {
    "AWS::ApiGatewayV2::Api": http_api,
    "AWS::ApiGatewayV2::Stage": stage,
    "AWS::Lambda::EventInvokeConfig": event_invoke_config,
    "AWS::Lambda::EventSourceMapping": event_source_mapping,
    "AWS::Lambda::Function": function,
    "AWS::Lambda::LayerVersion": layer,
    "AWS::Lambda::Permission": permission,
}
