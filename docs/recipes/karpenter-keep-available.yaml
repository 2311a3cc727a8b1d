# Lets Karpenter finish draining a node that runs a Deployment's only replica, with no downtime.
#
# Karpenter taints a node with karpenter.sh/disrupted before it drains the node. The taintwise controller then starts a
# second pod on another node, and evicts the first pod once the second is Ready. docs/investigate/autoscalers.md has the limits.
apiVersion: taintwise.dev/v1alpha1
kind: Policy
evict:
  taints: [karpenter.sh/disrupted]
  keepAvailable: true
