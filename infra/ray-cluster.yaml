# For `ray up`: the cluster of kubernetes/train.yaml, on EC2. See docs/deployment.md.
cluster_name: distgraph
# `ray up` copies ~/.ray/auth_token to the nodes, and makes one if there is none.
auth_mode: token
max_workers: 16
# Keep workers, and the index that they fetched, while the others start or restart.
idle_timeout_minutes: 30

provider:
  type: aws
  region: YOUR_REGION
  use_internal_ips: true
  # The head gets a copy of this key. Ray's default key would also open your other clusters.
  key_pair: {key_name: distgraph}
  # A stopped node would keep a copy of the payments on its disk.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  container_name: distgraph
  image: YOUR_REGISTRY/distgraph:cpu
  run_options:
    - --cap-drop=ALL
    - --security-opt=no-new-privileges
    - --ulimit=nofile=65536:65536
    # Otherwise S3 is called at its global address, to which a private subnet may have no route.
    - --env=AWS_DEFAULT_REGION=YOUR_REGION

head_node_type: head
available_node_types:
  head:
    # The head ingests and drives the job; samplers and trainers stay off it.
    resources: {CPU: 0}
    node_config: &machine
      InstanceType: m6i.2xlarge
      ImageId: YOUR_AMI
      SubnetIds: [YOUR_PRIVATE_SUBNET]
      # Without these two, Ray opens SSH to the world, and gives the head all of EC2 and S3.
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 350, VolumeType: gp3, Throughput: 500, Encrypted: true}

  trainers:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, GPU: 1, trainer: 1}
    docker:
      worker_image: YOUR_REGISTRY/distgraph:cuda
      worker_run_options: [--gpus=all]
    node_config: &worker
      <<: *machine
      InstanceType: g6.4xlarge
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 220, VolumeType: gp3, Throughput: 500, Encrypted: true}

  samplers:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, sampler: 16}
    node_config:
      <<: *worker
      InstanceType: r6i.4xlarge

# The image holds everything. Ray's defaults for these would install packages.
setup_commands: []
head_setup_commands: []

# The dashboard listens on loopback, for `ray dashboard` to reach through SSH. `ray up` overrides
# the image's RAY_USAGE_STATS_ENABLED with its own machine's choice, hence the flag.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
