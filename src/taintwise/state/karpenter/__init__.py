"""Karpenter's rules for whether a NodePool launches a node for a pod. Ask through `state.fit.can_add_node`.

Karpenter looks for one instance type that meets the requirements of the NodePool and of the pod together, has room for
the pod and the DaemonSets, and stays within the NodePool's limits. Karpenter has the provider's list of instance types,
and taintwise does not. So taintwise works with two lists, and the answer is unknown where the two lists disagree:

- The *known* types certainly exist. The answer is yes if a known type certainly passes every test.
- The *possible* types cover every type that might exist. The answer is no if every possible type certainly fails.

`launch` is the entry point. `labels` compares requirements, `machines` makes the two lists, `daemons` adds up the
DaemonSets, and `room` compares sizes and limits. docs/project/accuracy.md says how the model is tested against
Karpenter itself.
"""
