apiVersion: taintwise.dev/v1alpha1
kind: Policy
gates:
  - name: mesh
    daemonSets: [mesh/mesh-agent]
    taint: {key: example.com/mesh-not-ready, effect: NoExecute}
    mode: continuous
    evictAfter: 30s
