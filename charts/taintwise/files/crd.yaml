apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policies.taintwise.dev
spec:
  group: taintwise.dev
  scope: Cluster
  names:
    kind: Policy
    listKind: PolicyList
    plural: policies
    singular: policy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: The settings for every taintwise command, the controller and
          the webhook. Every section is optional.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          $schema:
            type: string
          cluster:
            type: object
            description: Facts about the cluster's control plane that its objects
              do not show.
            properties:
              platform:
                enum:
                - aks
                - doks
                - eks
                - gke
                - k3s
                - kubeadm
                type: string
                description: The Kubernetes distribution, whose built-in add-ons are
                  then checked too. If not set, taintwise detects the platform from
                  the pools and the node labels.
              defaultTolerationSeconds:
                type: integer
                description: How long the API server lets a pod stay on a not-ready
                  or unreachable node, if the pod has no toleration of its own.
              admissionPlugins:
                type: array
                items:
                  enum:
                  - ExtendedResourceToleration
                  - PodNodeSelector
                  - PodTolerationRestriction
                  type: string
                description: The admission plugins that are turned on. If not set,
                  EKS and GKE have `ExtendedResourceToleration`. AKS always has all
                  three plugins.
              featureGates:
                type: object
                description: The Kubernetes feature gates that are turned on in the
                  cluster.
                properties:
                  TaintTolerationComparisonOperators:
                    type: boolean
                    description: Whether tolerations may use the operators `Gt` and
                      `Lt`. This needs Kubernetes 1.35 or later.
              complete:
                type: boolean
                description: Whether the input has all of the cluster's nodes and
                  pools. If false, `unschedulable` is only a warning. If not set,
                  this is true when the input has Node objects, a cluster's definition
                  or `pools`.
              startupTaints:
                type: array
                items:
                  type: string
                description: The keys of your own startup taints, which are removed
                  once a node has started. `*` is a wildcard.
              nodeMonitorGracePeriod:
                pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                minimum: 0
                maximum: 0
                description: How long a node can send no heartbeat before it becomes
                  unreachable. This was 40s before Kubernetes 1.32.
                x-kubernetes-int-or-string: true
              kubernetesVersion:
                type: string
                pattern: ^v?1\.[0-9]+(\.[0-9]+)?([-+].*)?$
                description: The Kubernetes version that Helm charts are rendered
                  for, in quotes, such as `"1.31"`. If not set, the version comes
                  from the cluster, its Nodes or its definition.
              pools:
                type: array
                items:
                  type: object
                  description: A node pool that is defined outside the input, for
                    example in another repository or in a cloud console.
                  properties:
                    name:
                      type: string
                      minLength: 1
                      description: The name of the pool.
                    labels:
                      type: object
                      description: The labels of the pool's nodes.
                      additionalProperties:
                        type: string
                    taints:
                      type: array
                      items:
                        type: object
                        description: A taint, which keeps away the pods that do not
                          tolerate it.
                        properties:
                          key:
                            type: string
                          value:
                            type: string
                          effect:
                            type: string
                        required:
                        - key
                      description: The taints of the pool's nodes.
                  required:
                  - name
                description: Node pools that every cluster has, and that the input
                  does not define.
          clusters:
            type: array
            items:
              type: object
              description: The files that make up one cluster, in a repository that
                has several clusters.
              properties:
                name:
                  type: string
                  description: The name of the cluster in reports and for `--cluster-name`.
                paths:
                  type: array
                  items:
                    type: string
                  minItems: 1
                  description: The files and folders that belong to this cluster.
                possiblePaths:
                  type: array
                  items:
                    type: string
                  description: Files and folders that may belong to another cluster
                    instead. `taintwise init` lists here what it cannot assign.
                values:
                  type: array
                  items:
                    type: string
                  description: Values files for this cluster's Helm charts.
                varFiles:
                  type: array
                  items:
                    type: string
                  description: Variable files for this cluster's Terraform.
                labels:
                  type: object
                  additionalProperties:
                    type: string
                  description: The labels of this cluster in Argo CD, for an ApplicationSet's
                    `clusters` generator.
                kubernetesVersion:
                  type: string
                  pattern: ^v?1\.[0-9]+(\.[0-9]+)?([-+].*)?$
                  description: The Kubernetes version of this cluster. It replaces
                    `cluster.kubernetesVersion`.
                pools:
                  type: array
                  items:
                    type: object
                    description: A node pool that is defined outside the input, for
                      example in another repository or in a cloud console.
                    properties:
                      name:
                        type: string
                        minLength: 1
                        description: The name of the pool.
                      labels:
                        type: object
                        description: The labels of the pool's nodes.
                        additionalProperties:
                          type: string
                      taints:
                        type: array
                        items:
                          type: object
                          description: A taint, which keeps away the pods that do
                            not tolerate it.
                          properties:
                            key:
                              type: string
                            value:
                              type: string
                            effect:
                              type: string
                          required:
                          - key
                        description: The taints of the pool's nodes.
                    required:
                    - name
                  description: Node pools of this cluster that its files do not define.
              required:
              - name
              - paths
            description: Which files belong to which cluster, in a repository that
              has several clusters.
          exclude:
            type: array
            items:
              type: string
            description: Paths that taintwise does not read, as patterns in the syntax
              of .gitignore.
          charts:
            type: array
            items:
              type: object
              description: A local copy of a remote Helm chart, which is used so that
                `taintwise pull` is not needed.
              properties:
                name:
                  type: string
                  description: The name of the remote chart.
                path:
                  type: string
                  description: The path of the local copy.
                version:
                  type: string
                  description: If set, the copy is used only for this version of the
                    chart.
                repository:
                  type: string
                  description: If set, the copy is used only for the chart from this
                    repository.
              required:
              - name
              - path
            description: Local copies of remote Helm charts, so that `taintwise pull`
              is not needed for them.
          customResources:
            type: array
            items:
              type: object
              description: A kind of custom resource that holds tolerations. Each
                path leads to their parent, with [] for a list.
              properties:
                group:
                  type: string
                  description: The API group of the custom resource, such as `example.com`.
                kind:
                  type: string
                  description: The kind of the custom resource.
                paths:
                  type: array
                  items:
                    type: string
                  description: The paths of the fields that contain a `tolerations`
                    key, such as `spec.podTemplate`. Write `[]` for each item of a
                    list.
                runsAs:
                  enum:
                  - DaemonSet
                  - Deployment
                  - Job
                  - StatefulSet
                  description: The kind of workload that the resource's operator creates.
                  type: string
              required:
              - group
              - kind
              - paths
            description: More kinds of custom resource that contain tolerations, besides
              the kinds that taintwise knows.
          roles:
            type: array
            items:
              type: object
              description: Assigns a role to the matching workloads. The role decides
                which tolerations are right for them.
              properties:
                match:
                  type: object
                  description: The workloads that get the role.
                  properties:
                    namespace:
                      type: string
                      description: The namespace of the workload. `*` is a wildcard.
                    name:
                      type: string
                      description: The name of the workload, which is the pods' top-level
                        owner. `*` is a wildcard.
                    kind:
                      type: string
                      description: The kind of the workload, such as `Deployment`,
                        in any letter case.
                    labels:
                      description: A label selector. It is matched against the labels
                        of the workload and of its pods.
                      x-kubernetes-preserve-unknown-fields: true
                    role:
                      enum:
                      - agent
                      - bootstrap
                      - critical
                      - app
                      type: string
                      description: The role of the workload.
                role:
                  enum:
                  - agent
                  - bootstrap
                  - critical
                  - app
                  description: An `agent` runs on every node that it selects. A `bootstrap`
                    workload must run on a booting node. A `critical` workload should
                    set its own eviction timeout. An `app` is any other workload.
                  type: string
              required:
              - match
              - role
            description: The roles of workloads. The role decides which tolerations
              are right for a workload. The first entry that matches is used.
          ignore:
            type: array
            items:
              type: object
              description: Waives the findings of one rule for the matching workloads.
              properties:
                rule:
                  type: string
                  description: The name of the rule, such as `agent-gap`.
                match:
                  type: object
                  description: The workloads whose findings are waived. If not set,
                    all of the rule's findings are waived.
                  properties:
                    namespace:
                      type: string
                      description: The namespace of the workload. `*` is a wildcard.
                    name:
                      type: string
                      description: The name of the workload, which is the pods' top-level
                        owner. `*` is a wildcard.
                    kind:
                      type: string
                      description: The kind of the workload, such as `Deployment`,
                        in any letter case.
                    labels:
                      description: A label selector. It is matched against the labels
                        of the workload and of its pods.
                      x-kubernetes-preserve-unknown-fields: true
                    role:
                      enum:
                      - agent
                      - bootstrap
                      - critical
                      - app
                      type: string
                      description: The role of the workload.
                reason:
                  type: string
                  description: Why the findings are waived.
              required:
              - rule
            description: Findings to waive. A waived finding is counted but not listed,
              and `taintwise fix` does not change it.
          gates:
            type: array
            items:
              type: object
              description: 'A readiness gate: keeps a node tainted until the given
                DaemonSet pods and node conditions are ready.'
              properties:
                nodeSelector:
                  description: The nodes that the rule applies to. If not set, the
                    rule applies to all nodes.
                  x-kubernetes-preserve-unknown-fields: true
                dryRun:
                  type: boolean
                  description: If true, the controller only logs what the rule would
                    do. Taints that the rule wrote earlier are removed.
                name:
                  type: string
                  minLength: 1
                  maxLength: 253
                  description: The name of the gate in logs, Events and metrics.
                taint:
                  type: object
                  description: The taint that a node has while the gate is closed.
                  properties:
                    key:
                      type: string
                    value:
                      type: string
                    effect:
                      type: string
                  required:
                  - key
                daemonSets:
                  type: array
                  items:
                    type: string
                    pattern: ^[^/]+/[^/]+$
                  description: DaemonSets, each as `namespace/name`, that must have
                    a Ready pod on the node.
                conditions:
                  type: array
                  items:
                    type: object
                    description: Requires a node condition to have this status.
                    properties:
                      type:
                        type: string
                        description: The type of the node condition, such as `KernelDeadlock`.
                      status:
                        enum:
                        - "False"
                        - "True"
                        - Unknown
                        description: The status that the condition must have, in quotes.
                        type: string
                    required:
                    - type
                  description: Node conditions that must be met.
                conditionPolicy:
                  enum:
                  - allOf
                  - anyOf
                  description: Whether all of the conditions must be met (`allOf`),
                    or at least one (`anyOf`).
                  type: string
                mayBeAbsent:
                  type: array
                  items:
                    type: string
                  description: The types of the conditions that count as met on a
                    node that does not report them.
                mode:
                  enum:
                  - continuous
                  - startup
                  description: A `startup` gate closes once each time the node boots.
                    A `continuous` gate closes whenever a requirement is not met.
                  type: string
                requireNodeReady:
                  type: boolean
                  description: Whether the node must also be Ready before the gate
                    opens.
                stableFor:
                  pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                  minimum: 0
                  maximum: 0
                  description: How long all the requirements must be met before the
                    gate opens.
                  x-kubernetes-int-or-string: true
                evictAfter:
                  pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                  minimum: 0
                  maximum: 0
                  description: How long a continuous NoExecute gate uses only NoSchedule
                    on a node that was in service, before pods are evicted.
                  x-kubernetes-int-or-string: true
                limitAtBoot:
                  type: boolean
                  description: Whether a NoExecute taint on a rebooted node counts
                    against `limits`. Turn this off for preemptible pools, where many
                    nodes reboot together.
                stuckAfter:
                  pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                  minimum: 0
                  maximum: 0
                  description: How long the gate may stay closed before the controller
                    raises the alarm `GateStuck`.
                  x-kubernetes-int-or-string: true
                readyAnnotations:
                  type: array
                  items:
                    type: string
                    pattern: /(first-time-ready|ready-since)$
                  description: Node annotations to write when the gate first opens,
                    as nidhogg does.
              required:
              - name
              - taint
            description: Readiness gates. A gate keeps a node tainted until the given
              DaemonSet pods and node conditions are ready.
          problems:
            type: array
            items:
              type: object
              description: Taints a node that reports a condition, and can also cordon
                and drain the node.
              properties:
                nodeSelector:
                  description: The nodes that the rule applies to. If not set, the
                    rule applies to all nodes.
                  x-kubernetes-preserve-unknown-fields: true
                dryRun:
                  type: boolean
                  description: If true, the controller only logs what the rule would
                    do. Taints that the rule wrote earlier are removed.
                name:
                  type: string
                  minLength: 1
                  maxLength: 253
                  description: The name of the problem in logs, Events and metrics.
                when:
                  type: array
                  items:
                    type: object
                    description: Requires a node condition to have had this status
                      for some time.
                    properties:
                      type:
                        type: string
                        description: The type of the node condition, such as `KernelDeadlock`.
                      status:
                        enum:
                        - "False"
                        - "True"
                        - Unknown
                        description: The status that the condition must have, in quotes.
                        type: string
                      for:
                        pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                        minimum: 0
                        maximum: 0
                        description: How long the condition must have had that status.
                        x-kubernetes-int-or-string: true
                    required:
                    - type
                  minItems: 1
                  description: The node conditions that show the problem. Any one
                    of them is enough.
                taint:
                  type: object
                  description: The taint to put on a node that has the problem.
                  properties:
                    key:
                      type: string
                    value:
                      type: string
                    effect:
                      type: string
                  required:
                  - key
                cordon:
                  type: boolean
                  description: Whether to cordon the node too.
                drain:
                  type: boolean
                  description: Whether to evict the node's pods too.
                drainTimeout:
                  pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                  minimum: 0
                  maximum: 0
                  description: How long the drain may take. After that the drain stops,
                    and the controller raises the alarm `DrainFailed`.
                  x-kubernetes-int-or-string: true
                clearAfter:
                  pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                  minimum: 0
                  maximum: 0
                  description: How long the problem must be gone before the controller
                    removes its taint and cordon.
                  x-kubernetes-int-or-string: true
                spare:
                  type: array
                  items:
                    enum:
                    - agents
                    - annotated
                    - bare
                    - critical
                    - localStorage
                    - pvc
                    - statefulSets
                    type: string
                  description: The groups of pods that the drain leaves on the node,
                    as in `evict.spare`.
                keepAvailable:
                  type: boolean
                  description: Whether to start a replacement before evicting a Deployment's
                    only Ready pod.
              required:
              - name
              - when
              - taint
            description: Node problems. The controller taints a node that reports
              a condition, and can also cordon and drain the node.
          evict:
            type: object
            description: Evicts running pods that do not tolerate a NoSchedule taint
              of their node. Without this section, such pods stay where they are.
            properties:
              nodeSelector:
                description: The nodes that the rule applies to. If not set, the rule
                  applies to all nodes.
                x-kubernetes-preserve-unknown-fields: true
              dryRun:
                type: boolean
                description: If true, the controller only logs what the rule would
                  do. Taints that the rule wrote earlier are removed.
              taints:
                type: array
                items:
                  type: string
                description: The NoSchedule taints that cause evictions. Each is `key`
                  or `key=value`. `"*"` means every permanent taint except taintwise's
                  own.
              requireFit:
                type: boolean
                description: Whether to evict a pod only if its replacement fits on
                  another node, or a pool can grow for the replacement.
              settleFor:
                pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                minimum: 0
                maximum: 0
                description: With `requireFit`, how long the pools of the pod and
                  of its replacement must have had no new taint.
                x-kubernetes-int-or-string: true
              keepAvailable:
                type: boolean
                description: Whether to start a replacement before evicting a Deployment's
                  only Ready pod. The only Ready pod of any other kind of owner is
                  then not evicted.
              maxPerOwner:
                type: integer
                minimum: 1
                description: How many pods of one owner may be unavailable at a time,
                  for any reason. `null` means no limit.
                nullable: true
              spare:
                type: array
                items:
                  enum:
                  - agents
                  - annotated
                  - bare
                  - critical
                  - localStorage
                  - pvc
                  - statefulSets
                  type: string
                description: The groups of pods that are never evicted. `agents` are
                  pods such as a DaemonSet's, `bare` pods have no controller, and
                  `annotated` pods have an annotation that forbids eviction. Static
                  pods are never evicted.
              profiles:
                type: array
                items:
                  type: object
                  description: Selects the pods to evict, as one profile of descheduler's
                    RemovePodsViolatingNodeTaints plugin does.
                  properties:
                    name:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: The name of the profile.
                    includedTaints:
                      type: array
                      items:
                        type: string
                      description: If set, only these taints cause evictions. Each
                        is `key` or `key=value`.
                    excludedTaints:
                      type: array
                      items:
                        type: string
                      description: Taints that never cause evictions. Each is `key`
                        or `key=value`.
                    includePreferNoSchedule:
                      type: boolean
                      description: Whether PreferNoSchedule taints cause evictions
                        too.
                    namespaces:
                      type: array
                      items:
                        type: string
                      description: If set, only pods in these namespaces are evicted.
                    excludedNamespaces:
                      type: array
                      items:
                        type: string
                      description: Pods in these namespaces are never evicted.
                    labels:
                      description: Only pods with these labels are evicted. This is
                        the plugin's `labelSelector` in descheduler.
                      x-kubernetes-preserve-unknown-fields: true
                    namespaceLabels:
                      description: Only pods in namespaces with these labels are evicted.
                      x-kubernetes-preserve-unknown-fields: true
                    evictableLabels:
                      description: Only pods with these labels are evicted. This is
                        the DefaultEvictor's `labelSelector` in descheduler.
                      x-kubernetes-preserve-unknown-fields: true
                    protect:
                      type: array
                      items:
                        enum:
                        - DaemonSetPods
                        - FailedBarePods
                        - PodsPreferringNoEviction
                        - PodsWithLocalStorage
                        - PodsWithPVC
                        - PodsWithResourceClaims
                        - PodsWithoutPDB
                        - SystemCriticalPods
                        type: string
                      description: The groups of pods that are never evicted.
                    priorityThreshold:
                      x-kubernetes-int-or-string: true
                      description: Pods with this priority or a higher priority are
                        not evicted. Give a number, or the name of a PriorityClass.
                    minReplicas:
                      type: integer
                      minimum: 0
                      description: A pod is not evicted if its owner has fewer pods
                        than this.
                    minPodAge:
                      pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                      minimum: 0
                      maximum: 0
                      x-kubernetes-int-or-string: true
                      description: A pod is not evicted if it is younger than this.
                    nodeFit:
                      type: boolean
                      description: Whether to evict a pod only if it fits on another
                        node.
                    fitNodeSelector:
                      description: The nodes that `nodeFit` considers.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                description: Profiles imported from a descheduler policy. Use them
                  in place of `taints`.
              caps:
                type: object
                description: Limits on the number of evictions in a period.
                properties:
                  perNode:
                    type: integer
                    minimum: 0
                    description: The most evictions from one node in a period. If
                      not set, there is no limit.
                  perNamespace:
                    type: integer
                    minimum: 0
                    description: The most evictions in one namespace in a period.
                      If not set, there is no limit.
                  total:
                    type: integer
                    minimum: 0
                    description: The most evictions in the whole cluster in a period.
                      If not set, there is no limit.
                  period:
                    pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                    minimum: 0
                    maximum: 0
                    description: The length of the period.
                    x-kubernetes-int-or-string: true
              ignoreLimits:
                type: boolean
                description: If true, these evictions do not count against `limits`.
          limits:
            type: object
            description: How many nodes taintwise may disrupt, for all its rules together.
            properties:
              maxDisruptedNodes:
                pattern: '^[0-9]{1,9}(?:%(?: up to [0-9]{1,9})?)?$'
                minimum: 0
                maximum: 999999999
                description: How many nodes may be disrupted at a time, in the cluster
                  and in each pool. A percentage is rounded down, but to at least
                  1.
                x-kubernetes-int-or-string: true
              maxDisruptedNodesPerHour:
                pattern: '^[0-9]{1,9}(?:%(?: up to [0-9]{1,9})?)?$'
                minimum: 0
                maximum: 999999999
                description: How many of the cluster's nodes may be disrupted in one
                  hour.
                x-kubernetes-int-or-string: true
              maxQuarantinedNodes:
                pattern: '^[0-9]{1,9}(?:%(?: up to [0-9]{1,9})?)?$'
                minimum: 0
                maximum: 999999999
                description: How many more nodes with a problem may be quarantined
                  once the other limits are reached. A quarantined node gets the taint
                  as NoSchedule, with no cordon and no drain.
                x-kubernetes-int-or-string: true
              windows:
                type: array
                items:
                  type: object
                  description: 'A maintenance window: a period in which pods may be
                    evicted. It opens on a cron schedule.'
                  properties:
                    schedule:
                      type: string
                      description: When the window opens, in cron syntax, such as
                        `0 22 * * 1-5`.
                    duration:
                      pattern: ^(?:0|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h))+)$
                      minimum: 0
                      maximum: 0
                      description: How long the window stays open.
                      x-kubernetes-int-or-string: true
                    timeZone:
                      type: string
                      description: The time zone of the schedule, such as `Europe/Berlin`.
                    group:
                      type: string
                      description: The name of a group of windows. Pods are evicted
                        only while every group has an open window.
                  required:
                  - schedule
                  - duration
                description: Maintenance windows. Evictions, and NoExecute taints
                  that count against the limits, wait for an open window. With no
                  windows, they happen at any time.
          paused:
            type: boolean
            description: If true, the controller starts no new disruption. New nodes
              are still gated, and gates still open.
          inject:
            type: array
            items:
              type: object
              description: Adds tolerations to the pods of the matching workloads,
                for workloads that you cannot edit.
              properties:
                match:
                  type: object
                  description: The workloads whose pods get the tolerations.
                  properties:
                    namespace:
                      type: string
                      description: The namespace of the workload. `*` is a wildcard.
                    name:
                      type: string
                      description: The name of the workload, which is the pods' top-level
                        owner. `*` is a wildcard.
                    kind:
                      type: string
                      description: The kind of the workload, such as `Deployment`,
                        in any letter case.
                    labels:
                      description: A label selector. It is matched against the labels
                        of the workload and of its pods.
                      x-kubernetes-preserve-unknown-fields: true
                    role:
                      enum:
                      - agent
                      - bootstrap
                      - critical
                      - app
                      type: string
                      description: The role of the workload.
                tolerations:
                  type: array
                  items:
                    type: object
                    description: A toleration, as in a pod spec.
                    properties:
                      key:
                        type: string
                      operator:
                        type: string
                      value:
                        type: string
                      effect:
                        type: string
                      tolerationSeconds:
                        type: integer
                  minItems: 1
                  description: The tolerations to add. A toleration is skipped if
                    the pod already tolerates every taint that it matches.
                dryRun:
                  type: boolean
                  description: If true, no toleration is added.
              required:
              - match
              - tolerations
            description: Tolerations that the webhook adds to pods, for workloads
              that you cannot edit.
          restrict:
            type: array
            items:
              type: object
              description: Lists the workloads that may tolerate a taint. If the taint
                has no value or effect, any matches.
              properties:
                taint:
                  type: object
                  description: The restricted taint. Leave out `value` or `effect`
                    to match any value or effect.
                  properties:
                    key:
                      type: string
                    value:
                      type: string
                    effect:
                      type: string
                  required:
                  - key
                allow:
                  type: array
                  items:
                    type: object
                    description: Selects the workloads that match every given key.
                      `namespace` and `name` accept * as a wildcard.
                    properties:
                      namespace:
                        type: string
                        description: The namespace of the workload. `*` is a wildcard.
                      name:
                        type: string
                        description: The name of the workload, which is the pods'
                          top-level owner. `*` is a wildcard.
                      kind:
                        type: string
                        description: The kind of the workload, such as `Deployment`,
                          in any letter case.
                      labels:
                        description: A label selector. It is matched against the labels
                          of the workload and of its pods.
                        x-kubernetes-preserve-unknown-fields: true
                      role:
                        enum:
                        - agent
                        - bootstrap
                        - critical
                        - app
                        type: string
                        description: The role of the workload.
                  description: The workloads that may tolerate the taint. If the list
                    is empty, no workload may.
                action:
                  enum:
                  - deny
                  - warn
                  description: What the webhook does with any other workload that
                    tolerates the taint. `taintwise check` always reports an error.
                  type: string
                dryRun:
                  type: boolean
                  description: If true, the webhook denies nothing.
              required:
              - taint
            description: Which workloads may tolerate a taint.
          status:
            type: object
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                type: integer
                format: int64
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                      format: int64
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              inForce:
                type: object
                description: The last version that was accepted. It runs on while
                  a later one is rejected.
                required:
                - generation
                - sections
                properties:
                  generation:
                    type: integer
                    format: int64
                  sections:
                    type: string
                    description: As JSON.
                  partial:
                    type: boolean
                    description: Only its limits and its pause still run.
