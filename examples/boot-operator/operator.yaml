# It installs the pod network, so it must start on a node that has none. It cannot.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: network-operator
  namespace: infra
  annotations:
    taintwise.dev/role: bootstrap
spec:
  replicas: 1
  selector:
    matchLabels: {app: network-operator}
  template:
    metadata:
      labels: {app: network-operator}
    spec:
      hostNetwork: true
      priorityClassName: system-cluster-critical
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
      containers:
        - name: network-operator
          image: registry.example/network-operator:1
