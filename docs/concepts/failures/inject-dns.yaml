apiVersion: taintwise.dev/v1alpha1
kind: Policy
inject:
  - match: {namespace: kube-system, name: coredns}
    tolerations: [{key: team, operator: Exists, effect: NoSchedule}]
