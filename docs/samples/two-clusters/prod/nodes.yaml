apiVersion: v1
kind: Node
metadata:
  name: prod-1
spec:
  taints:
  - {key: dedicated, value: shop, effect: NoSchedule}
