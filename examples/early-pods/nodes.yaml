apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {kubernetes.io/hostname: spot-1, kubernetes.io/os: linux}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: spot-2
  labels: {kubernetes.io/hostname: spot-2, kubernetes.io/os: linux}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
