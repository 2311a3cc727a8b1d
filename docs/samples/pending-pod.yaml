# A Pending pod with a mistake in its toleration, and three nodes. docs/investigate/pending-pod.md uses this file.
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: ml}
spec:
  tolerations:
    - {key: gpu, operator: Equal, value: present}
  containers:
    - name: train
      image: example.com/train:1
      resources: {requests: {cpu: "2"}}
status: {phase: Pending}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {eks.amazonaws.com/nodegroup: gpu, kubernetes.io/os: linux}
spec:
  taints:
    - {key: gpu, value: "true", effect: NoSchedule}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-2
  labels: {eks.amazonaws.com/nodegroup: gpu, kubernetes.io/os: linux}
spec:
  taints:
    - {key: gpu, value: "true", effect: NoSchedule}
status:
  allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: main-1
  labels: {eks.amazonaws.com/nodegroup: main, kubernetes.io/os: linux}
spec:
  unschedulable: true
status:
  allocatable: {cpu: 1200m, memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
