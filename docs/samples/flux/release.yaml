apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: gateway, namespace: infra}
spec:
  interval: 10m
  chart:
    spec:
      chart: ./charts/gateway
      sourceRef: {kind: GitRepository, name: flux-system}
  values:
    tolerations:
    - {key: dedicated, value: ingress, effect: NoSchedule}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: infra}
spec:
  interval: 10m
  url: https://git.example.com/platform/flux
  ref: {branch: main}
