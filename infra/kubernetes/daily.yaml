# Each night, takes new events into the run from train.yaml, and then predicts. One pod, no Ray.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: daily
  namespace: distgraph
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  # Two updates must not write to one run, and a hung one must not block the next night's.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 10800
  jobTemplate:
    spec:
      activeDeadlineSeconds: 72000
      backoffLimit: 2
      # A finished pod holds its volume until it is deleted.
      ttlSecondsAfterFinished: 86400
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: distgraph
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          # As an init container, a failed update stops the prediction from stale memory.
          initContainers:
            - name: update
              image: &image YOUR_REGISTRY/distgraph:cpu
              # The store leaves out files that it holds, so the glob makes up for a missed night.
              command:
                - distgraph
                - update
                - run=s3://YOUR_BUCKET/distgraph/run
                - data.path=s3://YOUR_BUCKET/events/daily/*.parquet
              securityContext: &unprivileged
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              env: &env
                # Never fall back to the machine's own AWS role.
                - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
              resources: &resources
                requests: {cpu: "8", memory: 96Gi}
                limits: {cpu: "8", memory: 96Gi}
              volumeMounts: &mounts
                - {name: scratch, mountPath: /scratch}
          containers:
            - name: predict
              image: *image
              command:
                - bash
                - -c
                - >-
                  exec distgraph predict
                  run=s3://YOUR_BUCKET/distgraph/run
                  "out=s3://YOUR_BUCKET/distgraph/predictions/$(date -u +%F).parquet"
                  top_k=10
              securityContext: *unprivileged
              env: *env
              resources: *resources
              volumeMounts: *mounts
          volumes:
            - name: scratch
              ephemeral:
                volumeClaimTemplate:
                  spec:
                    accessModes: [ReadWriteOnce]
                    resources: {requests: {storage: 250Gi}}
