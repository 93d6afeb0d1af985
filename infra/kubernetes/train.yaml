# Ingests and trains on a Ray cluster that lasts as long as the job. Needs KubeRay 1.6 or later.
# Sized for 500M events between 20M accounts; docs/deployment.md has the arithmetic.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  namespace: distgraph
spec:
  # No worker exists until ingest ends, so the job has to name its device and wait for nodes.
  # `auto` would judge host memory by the machine's, not by the pod's limit.
  entrypoint: >-
    distgraph train
    data.path=s3://YOUR_BUCKET/events/history/*.parquet
    data.memory_gb=20
    store=s3://YOUR_BUCKET/distgraph/store
    out=s3://YOUR_BUCKET/distgraph/run
    train.batch_size=4000
    memory.placement=gpu
    cluster=ray
    cluster.device=cuda
    cluster.trainers=4
    cluster.samplers=16
    cluster.placement=resources
    cluster.wait_seconds=1800
  # Each retry gets a new cluster and resumes from `out`, so the run outlives a lost head.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60

  # KubeRay's own submitter pod would not be admitted to a restricted namespace.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: &cpu-image YOUR_REGISTRY/distgraph:cpu
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "1", memory: 1Gi}

  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay makes a random token for each cluster, and keeps it in a Secret.
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      # Keep workers, and the index that they fetched, while the others start or restart.
      idleTimeoutSeconds: 1800
      securityContext: *unprivileged

    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        # The head ingests and drives the job; samplers and trainers stay off it.
        num-cpus: "0"
        object-store-memory: "4000000000"
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          serviceAccountName: distgraph
          # Ray's autoscaler scales the groups through the Kubernetes API.
          automountServiceAccountToken: true
          securityContext: *user
          containers:
            - name: ray
              image: *cpu-image
              securityContext: *unprivileged
              env: &env
                # Never fall back to the machine's own AWS role.
                - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {cpu: "8", memory: 32Gi}
              volumeMounts: &mounts
                - {name: scratch, mountPath: /scratch}
          volumes:
            - name: scratch
              ephemeral:
                volumeClaimTemplate:
                  spec:
                    accessModes: [ReadWriteOnce]
                    resources: {requests: {storage: 250Gi}}

    workerGroupSpecs:
      - groupName: trainers
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams:
          # The inner quotes are for the shell that runs `ray start`.
          resources: '"{\"trainer\": 1}"'
          object-store-memory: "4000000000"
        template:
          spec:
            serviceAccountName: distgraph
            securityContext: *user
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: YOUR_REGISTRY/distgraph:cuda
                securityContext: *unprivileged
                env: *env
                resources:
                  requests: {cpu: "6", memory: 48Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "6", memory: 48Gi, nvidia.com/gpu: "1"}
                volumeMounts: *mounts
            volumes: &worker-volumes
              - name: scratch
                ephemeral:
                  volumeClaimTemplate:
                    spec:
                      accessModes: [ReadWriteOnce]
                      resources: {requests: {storage: 120Gi}}

      - groupName: samplers
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams:
          resources: '"{\"sampler\": 8}"'
          object-store-memory: "4000000000"
        template:
          spec:
            serviceAccountName: distgraph
            securityContext: *user
            containers:
              - name: ray
                image: *cpu-image
                securityContext: *unprivileged
                env: *env
                # Walks read the index at random, and its cached pages count against the limit.
                resources:
                  requests: {cpu: "8", memory: 96Gi}
                  limits: {cpu: "8", memory: 96Gi}
                volumeMounts: *mounts
            volumes: *worker-volumes
