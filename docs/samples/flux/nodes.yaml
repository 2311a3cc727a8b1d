apiVersion: v1
kind: Node
metadata:
  name: edge-1
spec:
  taints:
  - {key: dedicated, value: edge, effect: NoSchedule}
