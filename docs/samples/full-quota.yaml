# A Deployment whose next pod exceeds a ResourceQuota. docs/investigate/volumes-and-quotas.md uses this file.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: example.com/web:1
          resources: {requests: {cpu: "1"}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: team, namespace: shop}
spec:
  hard: {requests.cpu: "4"}
status:
  hard: {requests.cpu: "4"}
  used: {requests.cpu: 3500m}
---
apiVersion: v1
kind: Node
metadata:
  name: main-1
  labels: {kubernetes.io/os: linux}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
