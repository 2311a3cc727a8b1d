apiVersion: v1
kind: Node
metadata:
  name: staging-1
spec:
  taints:
  - {key: dedicated, value: web, effect: NoSchedule}
