# The value should be search.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
  namespace: search
spec:
  replicas: 2
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      nodeSelector:
        doks.digitalocean.com/node-pool: search
      tolerations:
        - key: team
          value: Search
          effect: NoSchedule
      containers:
        - name: indexer
          image: registry.example/indexer:1
