# old-1 was tainted after a pod of checkout had arrived on it.
apiVersion: v1
kind: Node
metadata:
  name: old-1
  labels: {kubernetes.io/hostname: old-1, kubernetes.io/os: linux}
spec:
  taints: [{key: example.com/retiring, effect: NoSchedule}]
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: new-1
  labels: {kubernetes.io/hostname: new-1, kubernetes.io/os: linux}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - name: checkout
          image: registry.example/checkout:1
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-6f7c9-b4xzq
  namespace: shop
  labels: {app: checkout, pod-template-hash: 6f7c9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6f7c9, controller: true}]
spec:
  nodeName: old-1
  containers: [{name: checkout, image: registry.example/checkout:1}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-6f7c9-m2kwt
  namespace: shop
  labels: {app: checkout, pod-template-hash: 6f7c9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6f7c9, controller: true}]
spec:
  nodeName: new-1
  containers: [{name: checkout, image: registry.example/checkout:1}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
