apiVersion: taintwise.dev/v1alpha1
kind: Policy
gates:
  - name: mesh
    daemonSets: [mesh/mesh-agent]
    taint: {key: startup-taint.cluster-autoscaler.kubernetes.io/mesh, effect: NoExecute}
    mode: continuous
    evictAfter: 30s
