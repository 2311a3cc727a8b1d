# The node old-1 was tainted after its two pods started. The node new-1 has room for both pods.
apiVersion: v1
kind: Node
metadata: {name: old-1}
spec:
  taints: [{key: example.com/retiring, effect: NoSchedule}]
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata: {name: new-1}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: cache-0
  namespace: shop
  labels: {app: cache}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, controller: true}]
spec:
  nodeName: old-1
  containers: [{name: cache, image: registry.example/cache:1}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: cache-1
  namespace: shop
  labels: {app: cache}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, controller: true}]
spec:
  nodeName: old-1
  containers: [{name: cache, image: registry.example/cache:1}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers: [{name: cache, image: registry.example/cache:1}]
