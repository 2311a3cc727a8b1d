# Each folder here is a cluster of its own.
apiVersion: taintwise.dev/v1alpha1
kind: Policy
clusters:
  - {name: boot-operator, paths: [boot-operator]}
  - {name: early-pods, paths: [early-pods]}
  - {name: late-taint, paths: [late-taint]}
  - {name: tainted-pools, paths: [tainted-pools]}
  - {name: tolerates-everything, paths: [tolerates-everything]}
