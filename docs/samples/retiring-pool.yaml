# As `kubectl get -o yaml` shows it: the only replica is on the old node, under a budget that allows no eviction.
apiVersion: v1
kind: Node
metadata:
  name: old-1
  labels: {kubernetes.io/hostname: old-1, kubernetes.io/os: linux}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: new-1
  labels: {kubernetes.io/hostname: new-1, kubernetes.io/os: linux}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - {name: checkout, image: registry.example/checkout:1}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-6d4b7-x2k9p
  namespace: shop
  labels: {app: checkout, pod-template-hash: 6d4b7}
  ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6d4b7, controller: true}
spec:
  nodeName: old-1
  containers:
    - {name: checkout, image: registry.example/checkout:1}
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout, namespace: shop}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: checkout}
