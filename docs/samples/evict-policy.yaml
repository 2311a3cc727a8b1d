apiVersion: taintwise.dev/v1alpha1
kind: Policy
evict:
  taints: [example.com/retiring]
