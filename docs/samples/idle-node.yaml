# A nearly idle Karpenter node that is never consolidated. docs/investigate/autoscalers.md uses this file.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec: {terminationGracePeriod: 48h}
---
apiVersion: v1
kind: Node
metadata: {name: general-1, labels: {karpenter.sh/nodepool: general}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "58"}}
---
apiVersion: v1
kind: Node
metadata: {name: general-2, labels: {karpenter.sh/nodepool: general}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "58"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: report-x7k2p
  namespace: shop
  annotations: {karpenter.sh/do-not-disrupt: "true"}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: report, controller: true}]
spec: {nodeName: general-1, containers: [{name: report, image: example.com/report:1}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: cart-5d9c7-q4m8z
  namespace: shop
  labels: {app: cart}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart-5d9c7, controller: true}]
spec: {nodeName: general-1, containers: [{name: cart, image: example.com/cart:1}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cart, namespace: shop}
spec: {minAvailable: 1, selector: {matchLabels: {app: cart}}}
