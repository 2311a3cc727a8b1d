apiVersion: taintwise.dev/v1alpha1
kind: Policy
cluster:
  platform: eks
restrict:
  - taint: {key: nvidia.com/gpu}
    allow: [{role: agent}, {namespace: ml}]
    action: deny
