  Probe:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: probe
      CodeUri: tests/local/probe
      Handler: probe_handler.handler
      Role: !GetAtt ProbeRole.Arn
      Timeout: 30
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt ProbeFailures.Arn}
      Events:
        Echo: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: "/probe/{name}"}}
        Seldom: {Type: Schedule, Properties: {Schedule: rate(6 hours), Input: '{"seldom": true}'}}
        Messages:
          Type: SQS
          Properties:
            Queue: !GetAtt ProbeQueue.Arn
            FunctionResponseTypes: [ReportBatchItemFailures]

  HastyProbe:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: hasty-probe
      CodeUri: tests/local/probe
      Handler: probe_handler.handler
      Role: !GetAtt ProbeRole.Arn
      Timeout: 1

  ProbeQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: probe
      VisibilityTimeout: 60
      RedrivePolicy: {deadLetterTargetArn: !GetAtt ProbeRejects.Arn, maxReceiveCount: 2}

  ProbeRejects:
    Type: AWS::SQS::Queue
    Properties: {QueueName: probe-rejects}

  ProbeFailures:
    Type: AWS::SQS::Queue
    Properties: {QueueName: probe-failures}

  ProbeRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: probe
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: probe
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: ["sqs:*", "logs:*"], Resource: "*"}]

