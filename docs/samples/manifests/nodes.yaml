apiVersion: v1
kind: Node
metadata:
  name: web-1
spec:
  taints:
  - {key: dedicated, value: web, effect: NoSchedule}
