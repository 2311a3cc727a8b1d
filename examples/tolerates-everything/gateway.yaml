# Someone wanted it on the edge nodes too, and tolerated everything.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  namespace: edge
spec:
  replicas: 1
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      priorityClassName: system-cluster-critical
      tolerations:
        - operator: Exists
      containers:
        - name: gateway
          image: registry.example/gateway:1
