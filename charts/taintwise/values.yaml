# The comment above each value is its description in the manual. After a change, run `make reference`.

image:
  # The image's repository. No image is published: build the Dockerfile, and push the image to your own registry.
  repository: localhost/taintwise
  # The image's tag. If empty, the chart's appVersion is used.
  tag: ""
  # The image's digest, such as `sha256:...`. If set, the digest is used instead of the tag.
  digest: ""
  # When the kubelet pulls the image.
  pullPolicy: IfNotPresent
# Secrets for pulling the image, as in any pod.
imagePullSecrets: []

# If true, taintwise only logs what it would do. It changes nothing and denies nothing.
dryRun: true

# The taintwise policy. A change applies without a restart. The chart derives the RBAC rules, and the tolerations for
# the gates' taints, from the policy.
policy: {}

# Also enforce the Policy objects in the cluster, merged with `policy`.
watchPolicies: false
# The sections that Policy objects may have. The RBAC rules and the webhook configurations cover every listed section.
policySections: [gates, problems, evict, inject, restrict]
# Install the Policy CRD if `watchPolicies` is on. Turn this off if you install the CRD in another way, such as with
# `taintwise export crd`.
installCRD: true

webhook:
  # Serve the admission webhook. Without the webhook, a gate's taint is added a moment after a node joins, `inject`
  # helps only Pending pods, and `restrict` is not enforced.
  enabled: true
  # What the API server does if the webhook for `restrict` does not answer. The mutating webhooks always use Ignore, and
  # so does a dry run.
  failurePolicy: Ignore
  # How long the API server waits for the webhook to answer.
  timeoutSeconds: 5
  # The webhook's port. The control plane must be able to reach the pods on this port.
  port: 9443
  # The namespaces whose pods and workloads the webhook reviews. If empty, all namespaces are reviewed.
  namespaceSelector: {}
  # The URL of a webhook that runs outside the cluster, such as `https://hooks.example.com:9443`. If empty, the chart's
  # Service is used.
  url: ""
  certificate:
    # Who issues the webhook's certificate: taintwise itself, or cert-manager.
    source: self
    # How long a certificate is valid.
    validity: 8760h
    # For cert-manager, an issuer that fills in `ca.crt`. If empty, the chart creates its own certificate authority.
    issuerRef: {}

metrics:
  # The port that serves `/metrics` and `/healthz`.
  port: 8080
  serviceMonitor:
    # Create a ServiceMonitor for the Prometheus Operator.
    enabled: false
    # How often Prometheus scrapes the metrics.
    interval: 30s
    # Labels for the ServiceMonitor, so that your Prometheus selects it.
    labels: {}
  alerts:
    # Create a PrometheusRule with alerts. The alerts expect the ServiceMonitor's `namespace` and `service` labels.
    enabled: false
    # Labels for the PrometheusRule, so that your Prometheus selects it.
    labels: {}
    # The URL where your on-call engineers can read this page of the manual. Each alert links to a section of the page.
    runbookUrl: docs/on-call/alarms.md
  dashboard:
    # Create a ConfigMap with a Grafana dashboard.
    enabled: false
    # The labels by which Grafana's sidecar finds the ConfigMap.
    labels: {grafana_dashboard: "1"}

rbac:
  # Create the RBAC roles and bindings that the policy needs.
  create: true
  # Keep the rights to patch nodes and pods when no rule needs them. The controller can then still take off the taints
  # of a removed rule, and put back a pod that a removed rule or a killed drain has left detached.
  nodeCleanup: true
  # Also create a ClusterRole for the people who run `taintwise drain`. You must bind the ClusterRole yourself.
  drainRole: false

# The number of pods. One pod is the leader, and all the pods serve the webhook.
replicas: 2
# Create a PodDisruptionBudget for taintwise's pods.
podDisruptionBudget: true
# The pods' PriorityClass. Set a high priority if you use gates, because no gate opens while no pod is running.
priorityClassName: ""
# More tolerations for the pods, besides the tolerations for the gates' taints. If all your pools are tainted, tolerate
# one pool's taint here.
tolerations: []
# How long a taintwise pod stays on a node that is not ready or unreachable.
failoverSeconds: 60
# The pods' node selector. Your labels are added to the default label.
nodeSelector:
  kubernetes.io/os: linux
# The pods' affinity, as in any pod.
affinity: {}
# More annotations for the pods.
podAnnotations: {}
# More labels for the pods.
podLabels: {}
# The container's requests and limits. There is no default memory limit, because memory grows with the number of pods
# that taintwise watches.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
# The pods' security context.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# The address that the webhook and the metrics listen on. If empty, they listen on every address.
bindAddress: ""
# The lowest level of the messages to log.
logLevel: info
# More arguments for `taintwise run`.
extraArgs: []
# The name of the chart's objects. If empty, the name comes from the Helm release.
fullnameOverride: ""
