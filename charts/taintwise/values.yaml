image:
  # No image is published: build the Dockerfile and push it to a registry of your own.
  repository: localhost/taintwise
  tag: ""  # the chart's appVersion
  digest: ""  # wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Log what would be done; change and deny nothing.
dryRun: true

# A taintwise Policy. A change applies without a restart, and RBAC and the pods' gate tolerations follow it.
policy: {}

# Also enforce the cluster's Policy objects, merged with `policy`.
watchPolicies: false
# The kinds of rule that those may have. RBAC and the webhook configurations cover all that are listed.
policySections: [gates, problems, evict, inject, restrict]
# With watchPolicies. Turn it off if the CRD comes from elsewhere, such as `taintwise export crd`.
installCRD: true

webhook:
  enabled: true
  # For `restrict` alone. The mutating webhooks always fail open, and so does a dry run.
  failurePolicy: Ignore
  timeoutSeconds: 5
  port: 9443
  # The namespaces whose pods and workloads are reviewed: all of them, unless narrowed here.
  namespaceSelector: {}
  # In place of the Service, such as https://hooks.example.com:9443, for a process outside the cluster.
  url: ""
  certificate:
    source: self  # or cert-manager
    validity: 8760h
    # For cert-manager: an issuer that fills in ca.crt. Without one, the chart makes an authority of its own.
    issuerRef: {}

metrics:
  port: 8080
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
    # Where your on-call engineers read this page of the manual. Each alert links to a section of it.
    runbookUrl: docs/troubleshooting.md
  # A ConfigMap for Grafana's sidecar, which finds it by these labels.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

rbac:
  create: true
  # Keep the rights to patch nodes and pods when no rule needs them. The controller can then still take off the taints
  # of a removed rule, and put back a pod that a removed rule or a killed drain has left detached.
  nodeCleanup: true
  # Also create a ClusterRole for the people who run `taintwise drain`. You bind it yourself.
  drainRole: false

replicas: 2
podDisruptionBudget: true
priorityClassName: ""
# Added to those for the gates' taints. On a cluster whose pools are all tainted, name one pool here.
tolerations: []
# How long a pod stays on a node that is not ready or unreachable.
failoverSeconds: 60
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
podAnnotations: {}
podLabels: {}
resources:
  requests:
    cpu: 100m
    memory: 192Mi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

bindAddress: ""  # every address
logLevel: info
extraArgs: []
fullnameOverride: ""
