apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      containers:
      - {name: gateway, image: registry.example.com/gateway:1.0}
      tolerations: {{ toJson .Values.tolerations }}
