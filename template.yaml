AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gpubatch - GPU jobs on AWS Batch from an S3 upload, an HTTP POST or a schedule.

# What lies between BEGIN and END marks is written by `make generate`, from the GPU catalogue.

Parameters:
  AlertEmail:
    Type: String
    Default: ""
    AllowedPattern: '^$|^[^@\s]+@[^@\s]+$'
    ConstraintDescription: must be one email address
    Description: Where alerts are sent. AWS first sends a link to confirm the address.
  SlackWebhookSecret:
    Type: String
    Default: ""
    AllowedPattern: '^$|^[\w/+=.@-]+$|^arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:[\w/+=.@-]+-\w{6}$'
    ConstraintDescription: must be the name or full ARN of a secret, not the webhook's URL
    Description: Name or full ARN of a Secrets Manager secret that holds a Slack webhook URL.
  MonthlyBudgetUsd:
    Type: Number
    Default: 0
    MinValue: 0
    Description: New jobs are held once the month's estimated spend would pass this. 0 means no budget.
  StuckAfterSeconds:
    Type: Number
    Default: 600
    MinValue: 1
    Description: How long a job may wait before it counts as stuck and is alerted.
  WatchQueues:
    Type: String
    Default: ""
    MaxLength: 1000
    AllowedPattern: '^$|^\*$|^[A-Za-z0-9_-]{1,128}(,[A-Za-z0-9_-]{1,128}){0,49}$'
    ConstraintDescription: must be *, or up to 50 queue names (not ARNs) with commas and no spaces, in 1,000 characters
    Description: Other Batch queues in this Region, or * for all. Their stuck jobs are diagnosed and alerted, never touched.
  SpotWaitSeconds:
    Type: Number
    Default: 600
    MinValue: 1
    Description: How long a spot-first job waits for a Spot host before it moves to On-Demand.
  SpotMaxPricePercent:
    Type: Number
    Default: 100
    MinValue: 1
    MaxValue: 100
    Description: The most to pay for a Spot host, as a percentage of its On-Demand price.
  MaxVcpus:
    Type: Number
    Default: 256
    MinValue: 1
    Description: The most vCPUs that each pool (one GPU model in one market) runs at once.
  DiskGiB:
    Type: Number
    Default: 200
    MinValue: 30
    MaxValue: 16384
    Description: Each host's disk, which holds the images, inputs and outputs of its jobs. A host's own NVMe takes its place where that is no smaller.
  DiskThroughputMiB:
    Type: Number
    Default: 250
    MinValue: 125
    MaxValue: 750 # The most that gp3 allows with the 3,000 IOPS that it gives for free.
    Description: The speed of each host's disk, in MiB a second. AWS bills what is over 125, while the host is up.
  KeepWarmMinutes:
    Type: String
    Default: "0"
    AllowedPattern: '^(0|off|[2-9]\d|[1-9]\d{2,3}|100[0-7]\d|10080)$'
    ConstraintDescription: must be 0, or from 20 to 10080
    Description: How long a host stays up, and is billed, after its last job. 0, or 20 to 10080. To undo a delay, use off.
  ImageId:
    Type: String
    Default: ""
    AllowedPattern: '^$|^ami-[0-9a-f]{8,17}$'
    ConstraintDescription: must be an AMI id, such as ami-0123456789abcdef0
    Description: Your own AMI for GPU hosts. By default, the ECS image of Amazon Linux 2023 with NVIDIA drivers.
  # It becomes a tag of the hosts. A new tag makes Batch replace them, and only then does it take a newer AMI.
  AmiDate:
    Type: String
    Default: ""
    AllowedPattern: '^$|^\d{4}-\d\d-\d\d$'
    ConstraintDescription: must be a date, such as 2026-12-25
    Description: When the hosts last took AWS's current AMI. A new value makes them take it again.
  # BEGIN switches
  EnableT4:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Adds the T4 pools. The Region must offer g4dn instances.
  EnableT4Metal:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds g4dn.metal to the T4 pools. Batch may refuse it, which fails the deploy.
  EnableL4:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the L4 pools. The Region must offer g6 instances.
  EnableA10G:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the A10G pools. The Region must offer g5 instances.
  EnableL40S:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the L40S pools. The Region must offer g6e instances.
  EnableA100:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the A100 pools. The Region must offer p4d instances.
  EnableH100:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the H100 pools. The Region must offer p5 instances.
  EnableSingleH100:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Makes p5.4xlarge the only size of the H100 pools. Batch may refuse it, which fails the deploy.
  EnableRTXPRO6000:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the RTXPRO6000 pools. The Region must offer g7e instances.
  EnableA10080GB:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the A100-80GB pools. The Region must offer p4de instances.
  EnableH200:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the H200 pools. The Region must offer p5en instances.
  EnableB200:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds the B200 pools. The Region must offer p6-b200 instances.
  # END switches
  DataBuckets:
    Type: String
    Default: ""
    AllowedPattern: '^$|^[a-z0-9][a-z0-9.-]{2,62}(,[a-z0-9][a-z0-9.-]{2,62}){0,19}$'
    ConstraintDescription: must be up to 20 bucket names, with commas and no spaces between them
    Description: Existing buckets in this Region that jobs may read and write, and whose uploads may start jobs.
  ReadOnlyBuckets:
    Type: String
    Default: ""
    AllowedPattern: '^$|^[a-z0-9][a-z0-9.-]{2,62}(,[a-z0-9][a-z0-9.-]{2,62}){0,9}$'
    ConstraintDescription: must be up to 10 bucket names, with commas and no spaces between them
    Description: Existing buckets in this Region that jobs may read, and never write.
  FileSystems:
    Type: String
    Default: ""
    AllowedPattern: '^$|^arn:[\w-]+:(elasticfilesystem|s3files):[\w-]+:\d{12}:file-system/fs-[0-9a-f]{8,40}(,arn:[\w-]+:(elasticfilesystem|s3files):[\w-]+:\d{12}:file-system/fs-[0-9a-f]{8,40}){0,9}$'
    ConstraintDescription: must be up to 10 ARNs of EFS or S3 Files file systems, with commas and no spaces between them
    Description: ARNs of the file systems that the job role may mount. An EFS file system with no policy of its own needs no entry.
  JobRoles:
    Type: String
    Default: ""
    AllowedPattern: '^$|^arn:[\w-]+:iam::\d{12}:role/[\w+=.@/-]+(,arn:[\w-]+:iam::\d{12}:role/[\w+=.@/-]+){0,9}$'
    ConstraintDescription: must be up to 10 role ARNs, with commas and no spaces between them
    Description: ARNs of your own roles that a workload may name as its role.
  Zones:
    Type: String
    Default: ""
    AllowedPattern: '^$|^[a-z]{2,4}(-[a-z]+)+-\d+[a-z](,[a-z]{2,4}(-[a-z]+)+-\d+[a-z]){0,5}$'
    ConstraintDescription: must be up to 6 zones, such as us-east-1a,us-east-1b
    Description: Zones for the stack's own subnets; by default the Region's first two. Only ever add to the end.
  VpcId:
    Type: String
    Default: ""
    AllowedPattern: '^$|^vpc-[0-9a-f]{8,17}$'
    ConstraintDescription: must be a VPC id, such as vpc-0123456789abcdef0
    Description: An existing VPC for the hosts, with SubnetIds. By default the stack makes its own.
  SubnetIds:
    Type: String
    Default: ""
    AllowedPattern: '^$|^subnet-[0-9a-f]{8,17}(,subnet-[0-9a-f]{8,17}){0,15}$'
    ConstraintDescription: must be up to 16 subnet ids, with commas and no spaces between them
    Description: Subnets of VpcId. Hosts in them must be able to reach ECS, S3 and your image registry.
  DomainName:
    Type: String
    Default: ""
    AllowedPattern: '^$|^([a-z0-9-]+\.)+[a-z0-9-]+$'
    ConstraintDescription: must be a host name in lower case, such as jobs.example.com
    Description: A name of your own for the API, with HostedZoneId.
  HostedZoneId:
    Type: String
    Default: ""
    AllowedPattern: '^$|^Z[A-Z0-9]+$'
    ConstraintDescription: must be a hosted zone's id, without /hostedzone/
    Description: The public Route 53 zone, in this account, that holds DomainName.
  AllowConnect:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Lets publishers open a shell in a running job, or forward a port to it, through Systems Manager.
  EnableDashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Adds a CloudWatch dashboard, which AWS bills at $3 a month.
  EnableMetrics:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Sends counts of jobs to CloudWatch, which bills each count for the hours in which it is sent.
  FunctionMemoryMb:
    Type: Number
    Default: 1024
    MinValue: 512
    MaxValue: 10240
    Description: The memory of each function but the watchdog and the sender of webhooks, which also sets its speed. Some new accounts allow only 512.
  RetentionDays:
    Type: Number
    Default: 365
    MinValue: 1
    Description: How long a finished job's record is kept. Its outputs stay until you delete them.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653]
    Description: How long the logs of jobs and functions are kept.

Rules:
  VpcNeedsSubnets:
    RuleCondition: !Not [!Equals [!Ref VpcId, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SubnetIds, ""]]
        AssertDescription: VpcId needs SubnetIds.
  SubnetsNeedVpc:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref VpcId, ""]]
        AssertDescription: SubnetIds needs VpcId.
  DomainNeedsZone:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref HostedZoneId, ""]]
        AssertDescription: DomainName needs HostedZoneId.

Conditions:
  HasAlertEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasSlack: !Not [!Equals [!Ref SlackWebhookSecret, ""]]
  SlackSecretIsArn: !Equals [!Select [0, !Split [":", !Sub "${SlackWebhookSecret}:"]], arn]
  HasDataBuckets: !Not [!Equals [!Ref DataBuckets, ""]]
  HasReadOnlyBuckets: !Not [!Equals [!Ref ReadOnlyBuckets, ""]]
  HasFileSystems: !Not [!Equals [!Ref FileSystems, ""]]
  HasJobData: !Or [!Condition HasReadOnlyBuckets, !Condition HasFileSystems]
  HasJobRoles: !Not [!Equals [!Ref JobRoles, ""]]
  WatchesQueues: !Not [!Equals [!Ref WatchQueues, ""]]
  HasImageId: !Not [!Equals [!Ref ImageId, ""]]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasDashboard: !Equals [!Ref EnableDashboard, "true"]
  HasMetrics: !Equals [!Ref EnableMetrics, "true"]
  AllowsConnect: !Equals [!Ref AllowConnect, "true"]
  HasAmiDate: !Not [!Equals [!Ref AmiDate, ""]]
  # Batch drops a delay only when it is sent 0. But it gives 20 as the least, so a new stack sends nothing.
  UnsetsKeepWarm: !Equals [!Ref KeepWarmMinutes, "off"]
  KeepsWarm: !Not [!Or [!Equals [!Ref KeepWarmMinutes, "0"], !Condition UnsetsKeepWarm]]
  OwnsVpc: !Equals [!Ref VpcId, ""]
  HasSubnetIds: !Not [!Equals [!Ref SubnetIds, ""]]
  DefaultZones: !Equals [!Ref Zones, ""]
  # BEGIN conditions
  HasSubnet1: !And [!Condition OwnsVpc, !Or [!Condition DefaultZones, !Not [!Equals [!Select [0, !Split [",", !Sub "${Zones},,,,,"]], ""]]]]
  HasSubnet2: !And [!Condition OwnsVpc, !Or [!Condition DefaultZones, !Not [!Equals [!Select [1, !Split [",", !Sub "${Zones},,,,,"]], ""]]]]
  HasSubnet3: !And [!Condition OwnsVpc, !Not [!Equals [!Select [2, !Split [",", !Sub "${Zones},,,,,"]], ""]]]
  HasSubnet4: !And [!Condition OwnsVpc, !Not [!Equals [!Select [3, !Split [",", !Sub "${Zones},,,,,"]], ""]]]
  HasSubnet5: !And [!Condition OwnsVpc, !Not [!Equals [!Select [4, !Split [",", !Sub "${Zones},,,,,"]], ""]]]
  HasSubnet6: !And [!Condition OwnsVpc, !Not [!Equals [!Select [5, !Split [",", !Sub "${Zones},,,,,"]], ""]]]
  HasT4: !Equals [!Ref EnableT4, "true"]
  HasT4Metal: !Equals [!Ref EnableT4Metal, "true"]
  HasL4: !Equals [!Ref EnableL4, "true"]
  HasA10G: !Equals [!Ref EnableA10G, "true"]
  HasL40S: !Equals [!Ref EnableL40S, "true"]
  HasA100: !Equals [!Ref EnableA100, "true"]
  HasH100: !Equals [!Ref EnableH100, "true"]
  HasSingleH100: !Equals [!Ref EnableSingleH100, "true"]
  HasRTXPRO6000: !Equals [!Ref EnableRTXPRO6000, "true"]
  HasA10080GB: !Equals [!Ref EnableA10080GB, "true"]
  HasH200: !Equals [!Ref EnableH200, "true"]
  HasB200: !Equals [!Ref EnableB200, "true"]
  # END conditions

Globals:
  Function:
    Runtime: python3.13
    Architectures: [arm64]
    MemorySize: !Ref FunctionMemoryMb
    Timeout: 60 # Below the lease that a function takes on a job to launch it.
    Layers: [!Ref CoreLayer]
    LoggingConfig:
      LogGroup: !Ref FunctionLogGroup
    Environment:
      Variables:
        GPUBATCH_STACK: !Ref AWS::StackName
        GPUBATCH_ACCOUNT: !Ref AWS::AccountId
        GPUBATCH_PARTITION: !Ref AWS::Partition
        GPUBATCH_TABLE: !Ref Table
        GPUBATCH_BUCKET: !Ref Bucket
        GPUBATCH_ALERT_TOPIC: !Ref AlertTopic
        GPUBATCH_MAX_VCPUS: !Ref MaxVcpus
        GPUBATCH_SPOT_MAX_PRICE_PERCENT: !Ref SpotMaxPricePercent
        GPUBATCH_STUCK_AFTER_SECONDS: !Ref StuckAfterSeconds
        GPUBATCH_SPOT_WAIT_SECONDS: !Ref SpotWaitSeconds
        GPUBATCH_MONTHLY_BUDGET_USD: !Ref MonthlyBudgetUsd
        GPUBATCH_RETENTION_DAYS: !Ref RetentionDays
        GPUBATCH_DATA_BUCKETS: !Ref DataBuckets
        GPUBATCH_ALLOW_CONNECT: !Ref AllowConnect
        GPUBATCH_READ_ONLY_BUCKETS: !Ref ReadOnlyBuckets
        GPUBATCH_DISK_GIB: !If [HasImageId, "", !Ref DiskGiB] # An AMI of the user's own may bring other disks.
        GPUBATCH_SLACK_WEBHOOK_SECRET: !Ref SlackWebhookSecret
        GPUBATCH_JOB_LOG_GROUP: !Ref JobLogGroup
        # BEGIN variables
        GPUBATCH_GPU_MODELS: !Join
          - ","
          - - !If [HasT4, T4, ""]
            - !If [HasL4, L4, ""]
            - !If [HasA10G, A10G, ""]
            - !If [HasL40S, L40S, ""]
            - !If [HasA100, A100, ""]
            - !If [HasH100, H100, ""]
            - !If [HasRTXPRO6000, RTXPRO6000, ""]
            - !If [HasA10080GB, A100-80GB, ""]
            - !If [HasH200, H200, ""]
            - !If [HasB200, B200, ""]
        GPUBATCH_OPTIONAL_SIZES: !Join
          - ","
          - - !If [HasT4Metal, g4dn.metal, ""]
            - !If [HasSingleH100, p5.4xlarge, ""]
        GPUBATCH_SUBNETS: !If
          - OwnsVpc
          - !Join
            - ","
            - - !If [HasSubnet1, !Ref Subnet1, ""]
              - !If [HasSubnet2, !Ref Subnet2, ""]
              - !If [HasSubnet3, !Ref Subnet3, ""]
              - !If [HasSubnet4, !Ref Subnet4, ""]
              - !If [HasSubnet5, !Ref Subnet5, ""]
              - !If [HasSubnet6, !Ref Subnet6, ""]
          - !Ref SubnetIds
        # END variables
        POWERTOOLS_SERVICE_NAME: gpubatch
        POWERTOOLS_METRICS_NAMESPACE: gpubatch
        POWERTOOLS_METRICS_DISABLED: !If [HasMetrics, "false", "true"]
        POWERTOOLS_LOG_LEVEL: INFO

Resources:
  # ---------------------------------------------------------------------------------- Functions

  CoreLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: arm64
    Properties:
      LayerName: !Sub ${AWS::StackName}-core
      ContentUri: layers/core
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64]
      RetentionPolicy: Delete

  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      Auth:
        EnableIamAuthorizer: true
        DefaultAuthorizer: AWS_IAM

  ApiFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Answers the HTTP API.
      CodeUri: functions/api
      Handler: api_handler.handler
      Role: !GetAtt ApiRole.Arn
      Timeout: 29
      Environment:
        Variables:
          GPUBATCH_JOB_ROLE: !GetAtt JobRole.Arn
          GPUBATCH_EXECUTION_ROLE: !GetAtt ExecutionRole.Arn
          GPUBATCH_JOB_ROLES: !Ref JobRoles
          GPUBATCH_FILE_SYSTEMS: !Ref FileSystems
          GPUBATCH_HOST_SECURITY_GROUP: !GetAtt HostSecurityGroup.GroupId
          GPUBATCH_MOUNT_SECURITY_GROUP: !GetAtt MountSecurityGroup.GroupId
          GPUBATCH_SCHEDULE_GROUP: !Ref ScheduleGroup
          GPUBATCH_SCHEDULER_ROLE: !GetAtt SchedulerRole.Arn
          GPUBATCH_SCHEDULE_TARGET: !GetAtt OnScheduleFunction.Arn
          GPUBATCH_DEAD_LETTER_QUEUE: !GetAtt DeadLetterQueue.Arn
          GPUBATCH_OWN_AMI: !If [HasImageId, "true", "false"]
      Events:
        SubmitJob: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: /jobs}}
        ListJobs: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /jobs}}
        GetJob: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}"}}
        GetLogs: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}/logs"}}
        GetMetrics: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}/metrics"}}
        GetOutputs: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}/outputs"}}
        GetInputs: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}/inputs"}}
        GetCheckpoints: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}/checkpoints"}}
        GetContainer: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}/container"}}
        GetHost: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/jobs/{id}/host"}}
        CancelJob: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: "/jobs/{id}/cancel"}}
        RetryJob: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: "/jobs/{id}/retry"}}
        GetGroup: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/groups/{name}"}}
        ListWorkloads: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /workloads}}
        GetWorkload: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/workloads/{name}"}}
        PutWorkload: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: PUT, Path: "/workloads/{name}"}}
        DeleteWorkload: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: DELETE, Path: "/workloads/{name}"}}
        GetWaiting: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/workloads/{name}/waiting"}}
        GetUploads: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/workloads/{name}/uploads"}}
        ClearCache: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: DELETE, Path: "/workloads/{name}/cache"}}
        ListRevisions: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/workloads/{name}/revisions"}}
        GetRevision: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/workloads/{name}/revisions/{n}"}}
        RollBackWorkload: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: PUT, Path: "/workloads/{name}/rollback"}}
        ListSecrets: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /secrets}}
        GetStack: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /stack}}
        GetGpus: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /gpus}}
        GetCosts: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /costs}}
        GetOpenApi: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /openapi.json}}

  OnUploadFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Turns uploads into jobs.
      CodeUri: functions/on_upload
      Handler: on_upload_handler.handler
      Role: !GetAtt OnUploadRole.Arn
      Events:
        Uploads:
          Type: SQS
          Properties:
            Queue: !GetAtt UploadQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            # A new account runs 10 Lambdas at once and refuses reserved concurrency. This leaves half free.
            ScalingConfig:
              MaximumConcurrency: 5

  OnScheduleFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Turns schedules, and your own EventBridge rules, into jobs.
      CodeUri: functions/on_schedule
      Handler: on_schedule_handler.handler
      Role: !GetAtt OnScheduleRole.Arn
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLetterQueue.Arn}

  OnStateChangeFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Records what Batch reports about each job, and starts what follows a success.
      CodeUri: functions/on_state_change
      Handler: on_state_change_handler.handler
      Role: !GetAtt OnStateChangeRole.Arn
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLetterQueue.Arn}
      Events:
        StateChange:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.batch]
              detail-type: [Batch Job State Change]
              detail:
                # A stack's name can't hold "_", so this matches no other stack's queues.
                jobQueue:
                  - prefix: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-queue/${AWS::StackName}_
            DeadLetterConfig:
              Arn: !GetAtt DeadLetterQueue.Arn

  WatchdogFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Launches what is queued, repairs lost events and diagnoses stuck jobs.
      CodeUri: functions/watchdog
      Handler: watchdog_handler.handler
      Role: !GetAtt WatchdogRole.Arn
      MemorySize: 512 # It runs every minute, so its size shows in the bill at rest.
      Environment:
        Variables:
          GPUBATCH_WATCH_QUEUES: !Ref WatchQueues
      # The next run does all that a failed one would have, so none is retried or kept. WatchdogAlarm tells.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 120
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            DeadLetterConfig:
              Arn: !GetAtt DeadLetterQueue.Arn
        # So that a request after days of rest finds prices and quotas in the cache, and does not wait for them.
        RenewFacts:
          Type: Schedule
          Properties:
            Schedule: rate(6 hours)
            Input: '{"refresh": true}'
            DeadLetterConfig:
              Arn: !GetAtt DeadLetterQueue.Arn
        QueueBlocked:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.batch]
              detail-type: [Batch Job Queue Blocked]
              detail:
                jobQueue:
                  - prefix: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-queue/${AWS::StackName}_
            DeadLetterConfig:
              Arn: !GetAtt DeadLetterQueue.Arn

  # One works at a time, under a lease, since a new account refuses reserved concurrency.
  WebhookFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Signs the ends of jobs, and posts them to their workloads' webhooks.
      CodeUri: functions/webhook
      Handler: webhook_handler.handler
      Role: !GetAtt WebhookRole.Arn
      MemorySize: 512 # It mostly waits for receivers.
      # The event only wakes it, and the watchdog sends another while work is due. So none is retried or kept.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 120
      # It also wakes itself. Lambda's detection of recursive loops does not follow the default event bus.
      Events:
        Due:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [gpubatch.webhooks]
              detail:
                stack: [!Ref AWS::StackName]
            DeadLetterConfig:
              Arn: !GetAtt DeadLetterQueue.Arn

  # Workloads' schedules are made in this group at run time, and go when it does.
  ScheduleGroup:
    Type: AWS::Scheduler::ScheduleGroup

  # --------------------------------------------------------------------------------------- Data

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: created, AttributeType: S}
        - {AttributeName: live, AttributeType: S}
        - {AttributeName: listed, AttributeType: S}
        - {AttributeName: workload, AttributeType: S}
        - {AttributeName: status, AttributeType: S}
        - {AttributeName: group, AttributeType: S}
        - {AttributeName: owner, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: live
          KeySchema: [{AttributeName: live, KeyType: HASH}, {AttributeName: created, KeyType: RANGE}]
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [watch]}
        - IndexName: by-time
          KeySchema: [{AttributeName: listed, KeyType: HASH}, {AttributeName: created, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: by-workload
          KeySchema: [{AttributeName: workload, KeyType: HASH}, {AttributeName: created, KeyType: RANGE}]
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [owner]}
        - IndexName: by-status
          KeySchema: [{AttributeName: status, KeyType: HASH}, {AttributeName: created, KeyType: RANGE}]
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [workload, owner]}
        - IndexName: by-group
          KeySchema: [{AttributeName: group, KeyType: HASH}, {AttributeName: created, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: by-owner
          KeySchema: [{AttributeName: owner, KeyType: HASH}, {AttributeName: created, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      NotificationConfiguration:
        EventBridgeConfiguration: {EventBridgeEnabled: true}
      LifecycleConfiguration:
        Rules:
          - Id: incomplete-uploads
            Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 3}
          - Id: staged-inputs
            Status: Enabled
            Prefix: staged/
            ExpirationInDays: 30
          - Id: unused-caches # A job that uses a cache writes it again once it is a week old.
            Status: Enabled
            Prefix: checkpoints/cache/
            ExpirationInDays: 45

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}
          # Whoever writes a manifest chooses what a job runs. This holds even for a role with full S3 access.
          - Sid: OnlyFunctionsWriteWhatJobsObey
            Effect: Deny
            Principal: "*"
            Action: s3:PutObject
            Resource:
              - !Sub ${Bucket.Arn}/system/runner/*
              - !Sub ${Bucket.Arn}/system/manifests/*
              - !Sub ${Bucket.Arn}/system/values/*
            Condition:
              ArnNotEquals:
                aws:PrincipalArn:
                  - !GetAtt ApiRole.Arn
                  - !GetAtt OnUploadRole.Arn
                  - !GetAtt OnScheduleRole.Arn
                  - !GetAtt OnStateChangeRole.Arn
                  - !GetAtt WatchdogRole.Arn

  # One group for all the functions, so that one query tells a job's whole story.
  FunctionLogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /gpubatch/${AWS::StackName}/functions
      RetentionInDays: !Ref LogRetentionDays

  JobLogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /gpubatch/${AWS::StackName}/jobs
      RetentionInDays: !Ref LogRetentionDays

  # ------------------------------------------------------------------- Uploads and dead letters

  UploadRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Uploads to the stack's bucket, except what gpubatch and its jobs write.
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket:
            name: [!Ref Bucket]
          object:
            key:
              - anything-but:
                  prefix: [system/, staged/, outputs/, checkpoints/, reports/]
      Targets:
        - Id: uploads
          Arn: !GetAtt UploadQueue.Arn
          DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}

  DataUploadRule:
    Type: AWS::Events::Rule
    Condition: HasDataBuckets
    Properties:
      Description: Uploads to the buckets in DataBuckets.
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket:
            name: !Split [",", !Ref DataBuckets]
      Targets:
        - Id: uploads
          Arn: !GetAtt UploadQueue.Arn
          DeadLetterConfig: {Arn: !GetAtt DeadLetterQueue.Arn}

  UploadQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true # EventBridge can't write to a queue under the aws/sqs key.
      VisibilityTimeout: 360 # Six times the function's timeout, as Lambda asks.
      MessageRetentionPeriod: 1209600
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 5

  UploadQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref UploadQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt UploadQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt UploadRule.Arn
                  - !If [HasDataBuckets, !GetAtt DataUploadRule.Arn, !Ref AWS::NoValue]

  # Every path ends here when it fails. Nothing polls this queue, so it costs nothing at rest.
  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  DeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetterQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt UploadRule.Arn
                  - !If [HasDataBuckets, !GetAtt DataUploadRule.Arn, !Ref AWS::NoValue]
                  # SAM names these rules after their function and event.
                  - !GetAtt OnStateChangeFunctionStateChange.Arn
                  - !GetAtt WatchdogFunctionEveryMinute.Arn
                  - !GetAtt WatchdogFunctionRenewFacts.Arn
                  - !GetAtt WatchdogFunctionQueueBlocked.Arn
                  - !GetAtt WebhookFunctionDue.Arn

  # ------------------------------------------------------------------------------------- Alerts

  # Not encrypted: CloudWatch's alarms can't publish under the aws/sns key, and a key of our own is billed.
  AlertTopic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: gpubatch

  AlertSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlertEmail
    Properties:
      TopicArn: !Ref AlertTopic
      Protocol: email
      Endpoint: !Ref AlertEmail

  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        An upload, a schedule or a Batch event could not be handled. It is kept for 14 days in the queue
        ${DeadLetterQueue.QueueName}. The error is in the log group ${FunctionLogGroup}.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore # SQS stops reporting on a queue that is left alone, full or not.
      AlarmActions: [!Ref AlertTopic]

  WatchdogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The watchdog keeps failing, so queued jobs may not launch and stuck jobs may not be reported.
        The error is in the log group ${FunctionLogGroup}.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref WatchdogFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  ApiAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The API is answering with server errors. If the log group ${FunctionLogGroup} shows none,
        the account has reached its limit on concurrent Lambda functions.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Api}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 2, "properties": {"title": "Alarms",
            "alarms": ["${DeadLetterAlarm.Arn}", "${WatchdogAlarm.Arn}", "${ApiAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "API", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["AWS/ApiGateway", "Count", "ApiId", "${Api}"], [".", "4xx", ".", "."], [".", "5xx", ".", "."]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Uploads waiting, and dead letters", "region": "${AWS::Region}", "stat": "Maximum",
            "metrics": [["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${UploadQueue.QueueName}"], ["...", "${DeadLetterQueue.QueueName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "GPU vCPUs in use in the account", "region": "${AWS::Region}", "stat": "Maximum",
            "metrics": [["AWS/Usage", "ResourceCount", "Service", "EC2", "Type", "Resource", "Resource", "vCPU", "Class", "G/OnDemand"],
              ["...", "G/Spot"], ["...", "P/OnDemand"], ["...", "P/Spot"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Function errors", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["AWS/Lambda", "Errors", "FunctionName", "${ApiFunction}"], ["...", "${OnUploadFunction}"],
              ["...", "${OnScheduleFunction}"], ["...", "${OnStateChangeFunction}"], ["...", "${WatchdogFunction}"], ["...", "${WebhookFunction}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Function throttles", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["AWS/Lambda", "Throttles", "FunctionName", "${ApiFunction}"], ["...", "${OnUploadFunction}"],
              ["...", "${OnScheduleFunction}"], ["...", "${OnStateChangeFunction}"], ["...", "${WatchdogFunction}"], ["...", "${WebhookFunction}"]]}},
          {"type": "log", "width": 24, "height": 8, "properties": {"title": "Warnings and errors", "region": "${AWS::Region}",
            "query": "SOURCE '${FunctionLogGroup}' | filter level in ['WARNING', 'ERROR'] | fields @timestamp, job_id, message | sort @timestamp desc | limit 100"}}
        ]}

  # ------------------------------------------------------------------------ The API's own domain

  Certificate:
    Type: AWS::CertificateManager::Certificate
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      ValidationMethod: DNS
      DomainValidationOptions: [{DomainName: !Ref DomainName, HostedZoneId: !Ref HostedZoneId}]

  Domain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations:
        - {CertificateArn: !Ref Certificate, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2}

  DomainMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties:
      DomainName: !Ref Domain
      ApiId: !Ref Api
      Stage: !Ref Api.Stage

  DomainRecord:
    Type: AWS::Route53::RecordSet
    Condition: HasDomain
    Properties:
      HostedZoneId: !Ref HostedZoneId
      Name: !Ref DomainName
      Type: A
      AliasTarget:
        DNSName: !GetAtt Domain.RegionalDomainName
        HostedZoneId: !GetAtt Domain.RegionalHostedZoneId

  # ------------------------------------------------------------------ What the functions may do

  # Any but the sender of webhooks may launch a job or settle one: the end of one job can release another.
  LifecyclePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: WriteOwnLogs
            Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt FunctionLogGroup.Arn
          - Sid: KeepRecords
            Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
          - Sid: QueryRecords
            Effect: Allow
            Action: dynamodb:Query
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/*"]
          # Batch has no condition key that tells tagging a new job from tagging one that exists.
          - Sid: SubmitJobs
            Effect: Allow
            Action: [batch:SubmitJob, batch:TagResource]
            Resource:
              - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-queue/${AWS::StackName}_*
              - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-definition/${AWS::StackName}_*
              - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job/*
          - Sid: FindJobs
            Effect: Allow
            Action: batch:ListJobs
            Resource: "*"
          - Sid: EndOwnJobs
            Effect: Allow
            Action: batch:TerminateJob
            Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job/*
            Condition:
              StringEquals: {"aws:ResourceTag/gpubatch:stack": !Ref AWS::StackName}
          - Sid: WriteForJobs
            Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub ${Bucket.Arn}/system/runner/*
              - !Sub ${Bucket.Arn}/system/manifests/*
              - !Sub ${Bucket.Arn}/system/values/*
          - Sid: ReadValuesAndReports
            Effect: Allow
            Action: s3:GetObject
            Resource: [!Sub "${Bucket.Arn}/system/values/*", !Sub "${Bucket.Arn}/reports/*"]
          - Sid: TellMissingFromForbidden
            Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Sid: AnnounceFinishedJobs
            Effect: Allow
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
            Condition:
              StringEquals: {events:source: [gpubatch, gpubatch.webhooks]}
          - Sid: Alert
            Effect: Allow
            Action: sns:Publish
            Resource: !Ref AlertTopic
          - !If
            - HasSlack
            - Sid: ReadSlackWebhook
              Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !If
                - SlackSecretIsArn
                - !Ref SlackWebhookSecret
                - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SlackWebhookSecret}-??????
            - !Ref AWS::NoValue

  PlacementPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadZonesQuotasAndPrices
            Effect: Allow
            Action:
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeSpotPriceHistory
              - ec2:DescribeSubnets
              - pricing:GetProducts
              - servicequotas:GetAWSDefaultServiceQuota
              - servicequotas:GetServiceQuota
            Resource: "*"
          - Sid: ReadAWorkloadWithTheShortages
            Effect: Allow
            Action: dynamodb:BatchGetItem
            Resource: !GetAtt Table.Arn

  # CloudFormation can't map over a list, so Join puts each bucket's ARN together and Split parts them again.
  # Join's delimiter must be plain text, hence "*" for the partition.
  InputPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadOwnBucket
            Effect: Allow
            Action: [s3:GetObject, s3:GetObjectVersion]
            Resource: !Sub ${Bucket.Arn}/*
          - !If
            - HasDataBuckets
            - Sid: ReadDataBuckets
              Effect: Allow
              Action: [s3:GetObject, s3:GetObjectVersion]
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}/*", {All: !Join ["/*,arn:*:s3:::", !Split [",", !Ref DataBuckets]]}]]
            - !Ref AWS::NoValue
          - !If
            - HasDataBuckets
            - Sid: ListDataBuckets
              Effect: Allow
              Action: s3:ListBucket
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}", {All: !Join [",arn:*:s3:::", !Split [",", !Ref DataBuckets]]}]]
            - !Ref AWS::NoValue
          - !If
            - HasReadOnlyBuckets
            - Sid: ReadReadOnlyBuckets
              Effect: Allow
              Action: [s3:GetObject, s3:GetObjectVersion]
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}/*", {All: !Join ["/*,arn:*:s3:::", !Split [",", !Ref ReadOnlyBuckets]]}]]
            - !Ref AWS::NoValue
          - !If
            - HasReadOnlyBuckets
            - Sid: ListReadOnlyBuckets
              Effect: Allow
              Action: s3:ListBucket
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}", {All: !Join [",arn:*:s3:::", !Split [",", !Ref ReadOnlyBuckets]]}]]
            - !Ref AWS::NoValue

  JobLogsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadJobLogs
            Effect: Allow
            Action: logs:GetLogEvents
            Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${JobLogGroup}:log-stream:*

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LifecyclePolicy, !Ref PlacementPolicy, !Ref InputPolicy, !Ref JobLogsPolicy]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ListRecords
                Effect: Allow
                Action: dynamodb:BatchGetItem
                Resource: !GetAtt Table.Arn
              - Sid: RegisterDefinitions
                Effect: Allow
                Action: batch:RegisterJobDefinition
                Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-definition/${AWS::StackName}_*
              - Sid: PassOwnRoles
                Effect: Allow
                Action: iam:PassRole
                Resource: [!GetAtt JobRole.Arn, !GetAtt ExecutionRole.Arn, !GetAtt SchedulerRole.Arn]
              - !If
                - HasJobRoles
                - Sid: PassListedRoles
                  Effect: Allow
                  Action: iam:PassRole
                  Resource: !Split [",", !Ref JobRoles]
                - !Ref AWS::NoValue
              - Sid: KeepSchedules
                Effect: Allow
                Action: [scheduler:CreateSchedule, scheduler:DeleteSchedule, scheduler:UpdateSchedule]
                Resource: !Sub arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${ScheduleGroup}/*
              - Sid: CheckImages
                Effect: Allow
                Action: [ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
                Resource: !Sub arn:${AWS::Partition}:ecr:*:*:repository/*
              - Sid: CheckEfsMountTargets
                Effect: Allow
                Action: elasticfilesystem:DescribeMountTargets
                Resource: !Sub arn:${AWS::Partition}:elasticfilesystem:${AWS::Region}:${AWS::AccountId}:file-system/*
              - Sid: CheckS3FilesMountTargets
                Effect: Allow
                Action: s3files:ListMountTargets
                Resource: !Sub arn:${AWS::Partition}:s3files:${AWS::Region}:${AWS::AccountId}:file-system/*
              - Sid: CheckTheWayToMountTargets
                Effect: Allow
                Action: [ec2:DescribeNetworkInterfaces, ec2:DescribeSecurityGroups]
                Resource: "*"
              - Sid: CheckSecrets
                Effect: Allow
                Action: secretsmanager:DescribeSecret
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/*
              - Sid: ReadWhatHasNoArn
                Effect: Allow
                Action:
                  - batch:DescribeJobDefinitions
                  - batch:DescribeJobs
                  - cloudwatch:GetMetricData
                  - scheduler:ListSchedules
                  - ssm:DescribeParameters
                Resource: "*"
              - !If
                - HasDataBuckets
                - Sid: TurnOnUploadEvents
                  Effect: Allow
                  Action: [s3:GetBucketNotification, s3:PutBucketNotification]
                  Resource: !Split [",", !Sub ["arn:*:s3:::${All}", {All: !Join [",arn:*:s3:::", !Split [",", !Ref DataBuckets]]}]]
                - !Ref AWS::NoValue
              - !If
                - AllowsConnect
                - Sid: FindAJobsHost
                  Effect: Allow
                  Action: ecs:DescribeContainerInstances
                  Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:container-instance/*
                - !Ref AWS::NoValue
              # A link to an output is signed by this role, so it must be able to decrypt what it links to.
              - !If
                - HasDataBuckets
                - Sid: DecryptThroughS3
                  Effect: Allow
                  Action: kms:Decrypt
                  Resource: "*"
                  Condition:
                    StringEquals: {kms:ViaService: !Sub "s3.${AWS::Region}.amazonaws.com"}
                - !Ref AWS::NoValue

  OnUploadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LifecyclePolicy, !Ref PlacementPolicy, !Ref InputPolicy]
      Policies:
        - PolicyName: on-upload
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: SendBatches
                Effect: Allow
                Action: dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
              - Sid: ReceiveUploads
                Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                Resource: !GetAtt UploadQueue.Arn

  OnScheduleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LifecyclePolicy, !Ref PlacementPolicy, !Ref InputPolicy]
      Policies:
        - PolicyName: on-schedule
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Sid: SendDeadLetters, Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt DeadLetterQueue.Arn}

  OnStateChangeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LifecyclePolicy, !Ref PlacementPolicy, !Ref InputPolicy, !Ref JobLogsPolicy]
      Policies:
        - PolicyName: on-state-change
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Sid: SendDeadLetters, Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt DeadLetterQueue.Arn}

  WatchdogRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LifecyclePolicy, !Ref PlacementPolicy, !Ref InputPolicy, !Ref JobLogsPolicy]
      Policies:
        - PolicyName: watchdog
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ListAndDeleteRecords
                Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - Sid: LeaveSpot
                Effect: Allow
                Action: batch:CancelJob
                Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job/*
                Condition:
                  StringEquals: {"aws:ResourceTag/gpubatch:stack": !Ref AWS::StackName}
              - Sid: RetireDefinitions
                Effect: Allow
                Action: batch:DeregisterJobDefinition
                Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-definition/${AWS::StackName}_*
              - Sid: DiagnoseWhatHasNoArn
                Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeScalingActivities
                  - batch:DescribeComputeEnvironments
                  - batch:DescribeJobQueues
                  - batch:DescribeJobs
                  - ec2:DescribeImages
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeInternetGateways
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeNatGateways
                  - ec2:DescribeNetworkAcls
                  - ec2:DescribeRouteTables
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeVpcEndpoints
                Resource: "*"
              - Sid: DiagnoseQueues
                Effect: Allow
                Action: batch:GetJobQueueSnapshot
                Resource: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-queue/${AWS::StackName}_*
              - Sid: DiagnoseDns
                Effect: Allow
                Action: ec2:DescribeVpcAttribute
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:vpc/* # A shared VPC is another account's.
              - Sid: DiagnoseClusters
                Effect: Allow
                Action: [ecs:DescribeContainerInstances, ecs:DescribeTasks, ecs:ListContainerInstances]
                Resource:
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/*
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:container-instance/*
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
              - Sid: DiagnoseHostRole
                Effect: Allow
                Action:
                  - iam:GetInstanceProfile
                  - iam:GetPolicy
                  - iam:GetPolicyVersion
                  - iam:GetRole
                  - iam:GetRolePolicy
                  - iam:ListAttachedRolePolicies
                  - iam:ListRolePolicies
                Resource:
                  - !GetAtt HostProfile.Arn
                  - !GetAtt HostRole.Arn
                  - !Sub arn:${AWS::Partition}:iam::aws:policy/*
              # Other tools' queues, and their hosts' roles. Only reads: ending a job needs the stack's tag on it.
              - !If
                - WatchesQueues
                - Sid: DiagnoseWatchedQueues
                  Effect: Allow
                  Action: [batch:DescribeConsumableResource, batch:GetJobQueueSnapshot]
                  Resource:
                    - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:consumable-resource/*
                    - !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-queue/*
                - !Ref AWS::NoValue
              - !If
                - WatchesQueues
                - Sid: DiagnoseWatchedHostRoles
                  Effect: Allow
                  Action:
                    - iam:GetInstanceProfile
                    - iam:GetPolicy
                    - iam:GetPolicyVersion
                    - iam:GetRole
                    - iam:GetRolePolicy
                    - iam:ListAttachedRolePolicies
                    - iam:ListRolePolicies
                  Resource:
                    - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*
                    - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/*
                    - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
                - !Ref AWS::NoValue

  # It talks to servers that are not ours, so it can start no job, and reads no secret but those of webhooks.
  WebhookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: webhook
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteOwnLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt FunctionLogGroup.Arn
              - Sid: KeepDeliveries
                Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Sid: ReadLargeParamsAndResults
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${Bucket.Arn}/system/values/*
              - Sid: TellMissingFromForbidden
                Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Sid: ReadWebhookParameters
                Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/webhooks/*
              - Sid: ReadWebhookSecrets
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/webhooks/*
              - Sid: HandOver
                Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
                Condition:
                  StringEquals: {events:source: gpubatch.webhooks}

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: scheduler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Sid: StartJobs, Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt OnScheduleFunction.Arn}
              - {Sid: SendDeadLetters, Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt DeadLetterQueue.Arn}

  # -------------------------------------------------------------------- What jobs and hosts may do

  # A policy of its own, so that it can also be attached to the roles in JobRoles.
  JobPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What a gpubatch job needs to fetch its code and input, and to save its results.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UseOwnBucket
            Effect: Allow
            Action: [s3:AbortMultipartUpload, s3:GetObject, s3:GetObjectVersion, s3:PutObject]
            Resource: !Sub ${Bucket.Arn}/*
          - Sid: ListOwnBucket
            Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Sid: DropOldCheckpoints
            Effect: Allow
            Action: s3:DeleteObject
            Resource: !Sub ${Bucket.Arn}/checkpoints/*
          - Sid: NeverChangeWhatJobsRun
            Effect: Deny
            Action: [s3:AbortMultipartUpload, s3:DeleteObject, s3:PutObject]
            Resource: !Sub ${Bucket.Arn}/system/*
          - !If
            - AllowsConnect
            - Sid: AcceptEcsExec
              Effect: Allow
              Action:
                - ssmmessages:CreateControlChannel
                - ssmmessages:CreateDataChannel
                - ssmmessages:OpenControlChannel
                - ssmmessages:OpenDataChannel
              Resource: "*"
            - !Ref AWS::NoValue
          - !If
            - HasDataBuckets
            - Sid: UseDataBuckets
              Effect: Allow
              Action: [s3:AbortMultipartUpload, s3:GetObject, s3:GetObjectVersion, s3:PutObject]
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}/*", {All: !Join ["/*,arn:*:s3:::", !Split [",", !Ref DataBuckets]]}]]
            - !Ref AWS::NoValue
          - !If
            - HasDataBuckets
            - Sid: ListDataBuckets
              Effect: Allow
              Action: s3:ListBucket
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}", {All: !Join [",arn:*:s3:::", !Split [",", !Ref DataBuckets]]}]]
            - !Ref AWS::NoValue
          - !If
            - HasDataBuckets
            - Sid: UseKeysThroughS3
              Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: "*"
              Condition:
                StringEquals: {kms:ViaService: !Sub "s3.${AWS::Region}.amazonaws.com"}
            - !Ref AWS::NoValue

  # Apart from JobPolicy, since with the longest lists the two would pass IAM's limit on a policy's size.
  JobDataPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasJobData
    Properties:
      Description: What a gpubatch job needs for the stack's ReadOnlyBuckets and FileSystems.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - !If
            - HasReadOnlyBuckets
            - Sid: ReadReadOnlyBuckets
              Effect: Allow
              Action: [s3:GetObject, s3:GetObjectVersion]
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}/*", {All: !Join ["/*,arn:*:s3:::", !Split [",", !Ref ReadOnlyBuckets]]}]]
            - !Ref AWS::NoValue
          - !If
            - HasReadOnlyBuckets
            - Sid: ListReadOnlyBuckets
              Effect: Allow
              Action: s3:ListBucket
              Resource: !Split [",", !Sub ["arn:*:s3:::${All}", {All: !Join [",arn:*:s3:::", !Split [",", !Ref ReadOnlyBuckets]]}]]
            - !Ref AWS::NoValue
          - !If
            - HasReadOnlyBuckets
            - Sid: DecryptThroughS3
              Effect: Allow
              Action: kms:Decrypt
              Resource: "*"
              Condition:
                StringEquals: {kms:ViaService: !Sub "s3.${AWS::Region}.amazonaws.com"}
            - !Ref AWS::NoValue
          - !If
            - HasFileSystems
            - Sid: MountFileSystems
              Effect: Allow
              Action:
                - elasticfilesystem:ClientMount
                - elasticfilesystem:ClientRootAccess # Most images run as root, which would otherwise count as nobody.
                - elasticfilesystem:ClientWrite
                - s3files:ClientMount
                - s3files:ClientRootAccess
                - s3files:ClientWrite
              Resource: !Split [",", !Ref FileSystems]
            - !Ref AWS::NoValue

  JobRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref JobPolicy, !If [HasJobData, !Ref JobDataPolicy, !Ref AWS::NoValue]]

  # What ECS uses to start a job's containers. The job itself never holds it.
  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: execution
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteJobLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt JobLogGroup.Arn
              - Sid: LogInToEcr
                Effect: Allow
                Action: ecr:GetAuthorizationToken
                Resource: "*"
              - Sid: PullImages # From any account: AWS's own deep learning images live in theirs.
                Effect: Allow
                Action: [ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
                Resource: !Sub arn:${AWS::Partition}:ecr:*:*:repository/*
              - Sid: ReadParameters
                Effect: Allow
                Action: ssm:GetParameters
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/*
              - Sid: ReadSecrets
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/*

  # Jobs share their host's network and can reach this role, so it holds only what the agents need.
  HostRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role
      Policies: !If
        - AllowsConnect
        # Not AmazonSSMManagedInstanceCore, which would let any job read every parameter in the account.
        - - PolicyName: connect
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: AcceptSessions
                  Effect: Allow
                  Action:
                    - ssm:UpdateInstanceInformation
                    - ssmmessages:CreateControlChannel
                    - ssmmessages:CreateDataChannel
                    - ssmmessages:OpenControlChannel
                    - ssmmessages:OpenDataChannel
                  Resource: "*"
        - !Ref AWS::NoValue

  HostProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref HostRole]

  # --------------------------------------------------------------------------- What people may do

  SubmitterPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Start, follow and cancel gpubatch jobs of the workloads that exist.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CallTheApi
            Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/GET/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/jobs*
          - Sid: FindTheApi
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId
          - Sid: Upload
            Effect: Allow
            Action: [s3:AbortMultipartUpload, s3:PutObject]
            Resource: [!Sub "${Bucket.Arn}/staged/*", !Sub "${Bucket.Arn}/inputs/*"]
          - Sid: ListOwnBucket
            Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn

  PublisherPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: All that a gpubatch submitter may do, and apply workloads, which runs any code as the job role.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CallTheApi
            Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/GET/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/jobs*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/PUT/workloads/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/DELETE/workloads/*
          - Sid: FindTheApi
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId
          - Sid: Upload
            Effect: Allow
            Action: [s3:AbortMultipartUpload, s3:PutObject]
            Resource: [!Sub "${Bucket.Arn}/staged/*", !Sub "${Bucket.Arn}/inputs/*", !Sub "${Bucket.Arn}/system/code/*"]
          - Sid: WriteSecrets # No KMS action is needed: the policy of the key aws/ssm admits the account's callers.
            Effect: Allow
            Action: [ssm:DeleteParameter, ssm:PutParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${AWS::StackName}/*
          - Sid: FindShippedCode
            Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${Bucket.Arn}/system/code/*
          - Sid: ListOwnBucket
            Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - !If
            - AllowsConnect
            - Sid: ConnectToOwnHosts
              Effect: Allow
              Action: ssm:StartSession
              Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              Condition:
                StringEquals: {"ssm:resourceTag/gpubatch:stack": !Ref AWS::StackName}
                BoolIfExists: {ssm:SessionDocumentAccessCheck: "true"} # Or a shell would be allowed too.
            - !Ref AWS::NoValue
          - !If
            - AllowsConnect
            - Sid: ForwardPortsOnly
              Effect: Allow
              Action: ssm:StartSession
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::document/AWS-StartPortForwardingSession
            - !Ref AWS::NoValue
          - !If
            - AllowsConnect
            - Sid: EnterOwnJobs # Batch copies a job's tags to its task.
              Effect: Allow
              Action: [ecs:DescribeTasks, ecs:ExecuteCommand]
              Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
              Condition:
                StringEquals: {"aws:ResourceTag/gpubatch:stack": !Ref AWS::StackName}
            - !Ref AWS::NoValue
          - !If
            - AllowsConnect
            - Sid: EnterBatchClusters # ExecuteCommand needs both the task and its cluster, which Batch names.
              Effect: Allow
              Action: ecs:ExecuteCommand
              Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/*Batch*
            - !Ref AWS::NoValue
          - !If
            - AllowsConnect
            - Sid: UseOwnSessions
              Effect: Allow
              Action: [ssm:ResumeSession, ssm:TerminateSession]
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:session/*
              Condition:
                StringLike: {"ssm:resourceTag/aws:ssmmessages:session-id": "${aws:userid}*"}
            - !Ref AWS::NoValue
          - !If
            - AllowsConnect
            - Sid: CarrySessions # A session's token, which only its starter has, guards the channel.
              Effect: Allow
              Action: ssmmessages:OpenDataChannel
              Resource: "*"
            - !Ref AWS::NoValue

  # ------------------------------------------------------------------------------------ Network

  # Public subnets and no ingress: hosts reach ECS and registries with no NAT gateway to pay for.
  Vpc:
    Type: AWS::EC2::VPC
    Condition: OwnsVpc
    Properties:
      CidrBlock: 10.213.0.0/16
      EnableDnsSupport: true
      EnableDnsHostnames: true
      Tags: [{Key: Name, Value: !Ref AWS::StackName}]

  InternetGateway:
    Type: AWS::EC2::InternetGateway
    Condition: OwnsVpc

  GatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Condition: OwnsVpc
    Properties:
      VpcId: !Ref Vpc
      InternetGatewayId: !Ref InternetGateway

  RouteTable:
    Type: AWS::EC2::RouteTable
    Condition: OwnsVpc
    Properties:
      VpcId: !Ref Vpc

  InternetRoute:
    Type: AWS::EC2::Route
    Condition: OwnsVpc
    DependsOn: GatewayAttachment
    Properties:
      RouteTableId: !Ref RouteTable
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: !Ref InternetGateway

  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Condition: OwnsVpc
    Properties:
      VpcId: !Ref Vpc
      VpcEndpointType: Gateway
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      RouteTableIds: [!Ref RouteTable]

  # With no rules of its own, a group lets nothing in and everything out.
  HostSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: gpubatch hosts, with no ingress
      VpcId: !If [OwnsVpc, !Ref Vpc, !Ref VpcId]

  # The stack attaches this to nothing. Users give it to the mount targets of their file systems.
  MountSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Mount targets that gpubatch hosts may reach
      VpcId: !If [OwnsVpc, !Ref Vpc, !Ref VpcId]
      SecurityGroupIngress:
        - {Description: NFS, IpProtocol: tcp, FromPort: 2049, ToPort: 2049, SourceSecurityGroupId: !GetAtt HostSecurityGroup.GroupId}

  # BEGIN subnets
  Subnet1:
    Type: AWS::EC2::Subnet
    Condition: HasSubnet1
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !If [DefaultZones, !Select [0, !GetAZs ""], !Select [0, !Split [",", !Sub "${Zones},,,,,"]]]
      CidrBlock: 10.213.0.0/20
      MapPublicIpOnLaunch: true
      Tags: [{Key: Name, Value: !Sub "${AWS::StackName}-1"}]

  Subnet1Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: HasSubnet1
    DependsOn: InternetRoute
    Properties:
      SubnetId: !Ref Subnet1
      RouteTableId: !Ref RouteTable

  Subnet2:
    Type: AWS::EC2::Subnet
    Condition: HasSubnet2
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !If [DefaultZones, !Select [1, !GetAZs ""], !Select [1, !Split [",", !Sub "${Zones},,,,,"]]]
      CidrBlock: 10.213.16.0/20
      MapPublicIpOnLaunch: true
      Tags: [{Key: Name, Value: !Sub "${AWS::StackName}-2"}]

  Subnet2Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: HasSubnet2
    DependsOn: InternetRoute
    Properties:
      SubnetId: !Ref Subnet2
      RouteTableId: !Ref RouteTable

  Subnet3:
    Type: AWS::EC2::Subnet
    Condition: HasSubnet3
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [2, !Split [",", !Sub "${Zones},,,,,"]]
      CidrBlock: 10.213.32.0/20
      MapPublicIpOnLaunch: true
      Tags: [{Key: Name, Value: !Sub "${AWS::StackName}-3"}]

  Subnet3Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: HasSubnet3
    DependsOn: InternetRoute
    Properties:
      SubnetId: !Ref Subnet3
      RouteTableId: !Ref RouteTable

  Subnet4:
    Type: AWS::EC2::Subnet
    Condition: HasSubnet4
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [3, !Split [",", !Sub "${Zones},,,,,"]]
      CidrBlock: 10.213.48.0/20
      MapPublicIpOnLaunch: true
      Tags: [{Key: Name, Value: !Sub "${AWS::StackName}-4"}]

  Subnet4Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: HasSubnet4
    DependsOn: InternetRoute
    Properties:
      SubnetId: !Ref Subnet4
      RouteTableId: !Ref RouteTable

  Subnet5:
    Type: AWS::EC2::Subnet
    Condition: HasSubnet5
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [4, !Split [",", !Sub "${Zones},,,,,"]]
      CidrBlock: 10.213.64.0/20
      MapPublicIpOnLaunch: true
      Tags: [{Key: Name, Value: !Sub "${AWS::StackName}-5"}]

  Subnet5Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: HasSubnet5
    DependsOn: InternetRoute
    Properties:
      SubnetId: !Ref Subnet5
      RouteTableId: !Ref RouteTable

  Subnet6:
    Type: AWS::EC2::Subnet
    Condition: HasSubnet6
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [5, !Split [",", !Sub "${Zones},,,,,"]]
      CidrBlock: 10.213.80.0/20
      MapPublicIpOnLaunch: true
      Tags: [{Key: Name, Value: !Sub "${AWS::StackName}-6"}]

  Subnet6Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: HasSubnet6
    DependsOn: InternetRoute
    Properties:
      SubnetId: !Ref Subnet6
      RouteTableId: !Ref RouteTable
  # END subnets

  # -------------------------------------------------------------------------------------- Pools

  HostTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        BlockDeviceMappings:
          - DeviceName: /dev/xvda
            Ebs: {VolumeSize: !Ref DiskGiB, VolumeType: gp3, Throughput: !Ref DiskThroughputMiB, Encrypted: true, DeleteOnTermination: true}
        MetadataOptions: {HttpEndpoint: enabled, HttpTokens: required}
        # A stopped job gets two minutes to save, as its manifest promises. Batch appends a part of its own.
        UserData:
          Fn::Base64: !Sub
            - |
              MIME-Version: 1.0
              Content-Type: multipart/mixed; boundary="==GPUBATCH=="

              --==GPUBATCH==
              Content-Type: text/x-shellscript; charset="us-ascii"

              #!/bin/bash
              echo ECS_CONTAINER_STOP_TIMEOUT=120s >> /etc/ecs/ecs.config
              ${KeepImages}
              --==GPUBATCH==
              Content-Type: text/cloud-boothook; charset="us-ascii"

              #!/bin/bash
              # A boothook runs before Docker starts. With Docker's folder on the NVMe, so are the images and all that
              # jobs write. Whatever fails here, Docker goes on with the folder on the root disk.
              docker_folder=/var/lib/docker
              least_bytes=$((${DiskGiB} * 1024 * 1024 * 1024))

              # Both mdadm and mkfs.xfs refuse a disk that is in use, and mkfs.xfs one that holds a file system.
              use() {
                timeout 120 mkfs.xfs -q -K "$1" || return
                # A mount under a running Docker would hide its files from it.
                [ "$(systemctl is-active docker)" = inactive ] || return
                mkdir -p $docker_folder && timeout 60 mount -o noatime "$1" $docker_folder || return
                chmod 710 $docker_folder && return
                umount $docker_folder
                false
              }

              give_up() {
                echo "gpubatch: the NVMe could not be used"
                exit 0
              }

              stripe() {
                # The AMI lacks mdadm, and a host in a private subnet may not reach the repository.
                command -v mdadm || timeout 60 dnf install -q -y mdadm || return
                timeout 60 mdadm --create /dev/md0 --run --level=0 --raid-devices=$# "$@"
              }

              # An AMI of the user's own may hold images in that folder, or use the disks itself.
              [ ${OwnAmi} = false ] || exit 0
              mountpoint -q $docker_folder && exit 0
              # Device names vary from boot to boot, so the disks are known by their model. A host's are of one size.
              listing=$(timeout 30 lsblk -dnbp -o NAME,SIZE,MODEL) || give_up
              while read -r name size model; do
                case $model in *NVMe?Instance?Storage*) set -- "$@" "$name"; each_bytes=$size ;; esac
              done <<< "$listing"

              if [ $# = 0 ] || [ $(($# * each_bytes)) -lt $least_bytes ]; then
                echo "gpubatch: this host has no NVMe as large as DiskGiB"
              elif [ $# -gt 1 ] && stripe "$@"; then
                use /dev/md0 || give_up
              elif [ "$each_bytes" -lt $least_bytes ] || ! use "$1"; then
                give_up
              fi
              exit 0
              --==GPUBATCH==--
            # Batch's part has unused images deleted every ten minutes, which would empty a warm host. The last
            # line for a setting wins, and either part may run last, so ours is added as the agent starts.
            - KeepImages: !If
                - KeepsWarm
                - |
                  mkdir -p /etc/systemd/system/ecs.service.d
                  cat > /etc/systemd/system/ecs.service.d/keep-images.conf <<'END'
                  [Service]
                  ExecStartPre=-/bin/sh -c 'echo ECS_IMAGE_CLEANUP_INTERVAL=24h >> /etc/ecs/ecs.config'
                  END
                  systemctl daemon-reload
                - ""
              OwnAmi: !If [HasImageId, "true", "false"]

  # BEGIN pools
  CpuOnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    # The others wait for this one: in a new account they would race to make Batch's service-linked role.
    # It waits for the routes, by referring to them, since DependsOn can't name what may not exist.
    Metadata:
      WaitsFor:
        - !If [HasSubnet1, !Ref Subnet1Routes, ""]
        - !If [HasSubnet2, !Ref Subnet2Routes, ""]
        - !If [HasSubnet3, !Ref Subnet3Routes, ""]
        - !If [HasSubnet4, !Ref Subnet4Routes, ""]
        - !If [HasSubnet5, !Ref Subnet5Routes, ""]
        - !If [HasSubnet6, !Ref Subnet6Routes, ""]
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [default_x86_64]
        Ec2Configuration: [{ImageType: ECS_AL2023}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_cpu_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  CpuOnDemandQueue:
    Type: AWS::Batch::JobQueue
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_cpu_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref CpuOnDemandEnvironment}]

  CpuSpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [default_x86_64]
        Ec2Configuration: [{ImageType: ECS_AL2023}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_cpu_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  CpuSpotQueue:
    Type: AWS::Batch::JobQueue
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_cpu_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref CpuSpotEnvironment}]

  T4OnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasT4
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: !If [HasT4Metal, [g4dn, g4dn.metal], [g4dn]]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_t4_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  T4OnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasT4
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_t4_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref T4OnDemandEnvironment}]

  T4SpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasT4
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: !If [HasT4Metal, [g4dn, g4dn.metal], [g4dn]]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_t4_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  T4SpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasT4
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_t4_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref T4SpotEnvironment}]

  L4OnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasL4
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [g6]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_l4_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  L4OnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasL4
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_l4_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref L4OnDemandEnvironment}]

  L4SpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasL4
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [g6]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_l4_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  L4SpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasL4
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_l4_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref L4SpotEnvironment}]

  A10GOnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasA10G
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [g5]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_a10g_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  A10GOnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasA10G
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_a10g_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A10GOnDemandEnvironment}]

  A10GSpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasA10G
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [g5]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_a10g_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  A10GSpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasA10G
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_a10g_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A10GSpotEnvironment}]

  L40SOnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasL40S
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [g6e]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_l40s_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  L40SOnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasL40S
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_l40s_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref L40SOnDemandEnvironment}]

  L40SSpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasL40S
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [g6e]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_l40s_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  L40SSpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasL40S
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_l40s_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref L40SSpotEnvironment}]

  A100OnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasA100
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [p4d]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_a100_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  A100OnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasA100
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_a100_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A100OnDemandEnvironment}]

  A100SpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasA100
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [p4d]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_a100_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  A100SpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasA100
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_a100_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A100SpotEnvironment}]

  H100OnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasH100
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: !If [HasSingleH100, [p5.4xlarge], [p5]]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_h100_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  H100OnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasH100
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_h100_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref H100OnDemandEnvironment}]

  H100SpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasH100
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: !If [HasSingleH100, [p5.4xlarge], [p5]]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_h100_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  H100SpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasH100
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_h100_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref H100SpotEnvironment}]

  RTXPRO6000OnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasRTXPRO6000
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [g7e]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_rtxpro6000_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  RTXPRO6000OnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasRTXPRO6000
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_rtxpro6000_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref RTXPRO6000OnDemandEnvironment}]

  RTXPRO6000SpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasRTXPRO6000
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [g7e]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_rtxpro6000_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  RTXPRO6000SpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasRTXPRO6000
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_rtxpro6000_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref RTXPRO6000SpotEnvironment}]

  A10080GBOnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasA10080GB
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [p4de]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_a100-80gb_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  A10080GBOnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasA10080GB
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_a100-80gb_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A10080GBOnDemandEnvironment}]

  A10080GBSpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasA10080GB
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [p4de]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_a100-80gb_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  A10080GBSpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasA10080GB
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_a100-80gb_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref A10080GBSpotEnvironment}]

  H200OnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasH200
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [p5en]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_h200_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  H200OnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasH200
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_h200_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref H200OnDemandEnvironment}]

  H200SpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasH200
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [p5en]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_h200_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  H200SpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasH200
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_h200_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref H200SpotEnvironment}]

  B200OnDemandEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasB200
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: EC2
        AllocationStrategy: BEST_FIT_PROGRESSIVE
        InstanceTypes: [p6-b200]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_b200_on-demand"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  B200OnDemandQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasB200
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_b200_on-demand
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref B200OnDemandEnvironment}]

  B200SpotEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: HasB200
    DependsOn: CpuOnDemandEnvironment
    Properties:
      Type: MANAGED
      ReplaceComputeEnvironment: false
      UpdatePolicy: {TerminateJobsOnUpdate: false, JobExecutionTimeoutMinutes: 7200}
      ComputeResources:
        Type: SPOT
        AllocationStrategy: SPOT_PRICE_CAPACITY_OPTIMIZED
        BidPercentage: !Ref SpotMaxPricePercent
        InstanceTypes: [p6-b200]
        Ec2Configuration: [{ImageType: ECS_AL2023_NVIDIA, ImageIdOverride: !If [HasImageId, !Ref ImageId, !Ref AWS::NoValue]}]
        UpdateToLatestImageVersion: true
        MinvCpus: 0
        MaxvCpus: !Ref MaxVcpus
        ScalingPolicy: !If
          - KeepsWarm
          - MinScaleDownDelayMinutes: !Ref KeepWarmMinutes
          - !If [UnsetsKeepWarm, {MinScaleDownDelayMinutes: 0}, !Ref AWS::NoValue]
        InstanceRole: !GetAtt HostProfile.Arn
        LaunchTemplate:
          LaunchTemplateId: !Ref HostTemplate
          Version: !GetAtt HostTemplate.LatestVersionNumber
        SecurityGroupIds: [!GetAtt HostSecurityGroup.GroupId]
        Subnets: !If
          - HasSubnetIds
          - !Split [",", !Ref SubnetIds]
          - - !If [HasSubnet1, !Ref Subnet1, !Ref AWS::NoValue]
            - !If [HasSubnet2, !Ref Subnet2, !Ref AWS::NoValue]
            - !If [HasSubnet3, !Ref Subnet3, !Ref AWS::NoValue]
            - !If [HasSubnet4, !Ref Subnet4, !Ref AWS::NoValue]
            - !If [HasSubnet5, !Ref Subnet5, !Ref AWS::NoValue]
            - !If [HasSubnet6, !Ref Subnet6, !Ref AWS::NoValue]
        Tags:
          Name: !Sub "${AWS::StackName}_b200_spot"
          gpubatch:stack: !Ref AWS::StackName
          gpubatch:ami-date: !If [HasAmiDate, !Ref AmiDate, !Ref AWS::NoValue]

  B200SpotQueue:
    Type: AWS::Batch::JobQueue
    Condition: HasB200
    Properties:
      JobQueueName: !Sub ${AWS::StackName}_b200_spot
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref B200SpotEnvironment}]
  # END pools

Outputs:
  ApiUrl:
    Description: The HTTP API. Sign requests with SigV4, for the service execute-api.
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  DomainUrl:
    Condition: HasDomain
    Description: The same API, under your own name.
    Value: !Sub https://${DomainName}
  Bucket:
    Description: Inputs, outputs and checkpoints.
    Value: !Ref Bucket
  Table:
    Description: Jobs and workloads.
    Value: !Ref Table
  AlertTopic:
    Description: Subscribe to this for alerts.
    Value: !Ref AlertTopic
  ScheduleFunctionArn:
    Description: The target for EventBridge rules of your own.
    Value: !GetAtt OnScheduleFunction.Arn
  SubmitterPolicy:
    Description: Attach to those who start and follow jobs.
    Value: !Ref SubmitterPolicy
  PublisherPolicy:
    Description: Attach to those who also apply workloads.
    Value: !Ref PublisherPolicy
  JobRole:
    Description: The role that jobs run as.
    Value: !GetAtt JobRole.Arn
  JobPolicy:
    Description: Attach to each role in JobRoles.
    Value: !Ref JobPolicy
  JobDataPolicy:
    Condition: HasJobData
    Description: Attach to each role in JobRoles whose jobs use ReadOnlyBuckets or FileSystems.
    Value: !Ref JobDataPolicy
  MountSecurityGroup:
    Description: Give it to the mount targets of the file systems that workloads mount.
    Value: !GetAtt MountSecurityGroup.GroupId
  DeadLetterQueue:
    Description: Events that could not be handled.
    Value: !Ref DeadLetterQueue
  Zones:
    Condition: OwnsVpc
    Description: The zones of the stack's subnets. A new value of the Zones parameter must begin with these.
    Value: !If
      - DefaultZones
      - !Join [",", [!Select [0, !GetAZs ""], !Select [1, !GetAZs ""]]]
      - !Ref Zones
