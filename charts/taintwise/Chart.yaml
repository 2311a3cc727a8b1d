apiVersion: v2
name: taintwise
description: The taintwise controller and admission webhook, which keep taints and tolerations right in a cluster
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.29.0-0"
keywords: [taints, tolerations, scheduling]
