# What train.yaml and daily.yaml share. Apply it first.
apiVersion: v1
kind: Namespace
metadata:
  name: distgraph
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# EKS gives this account's pods short-lived credentials for the role, which has ../s3-policy.json.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: distgraph
  namespace: distgraph
  annotations:
    eks.amazonaws.com/role-arn: YOUR_ROLE_ARN
automountServiceAccountToken: false
---
# Ray's token does not cover Gloo and NCCL, and nothing is encrypted, so keep other pods out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distgraph
  namespace: distgraph
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    # The operator asks the dashboard for the job's status.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: YOUR_KUBERAY_NAMESPACE
          podSelector:
            matchLabels:
              app.kubernetes.io/name: kuberay-operator
      ports:
        - {protocol: TCP, port: 8265}
