"""cluster-autoscaler's rules for whether a node group grows for a pod. Ask through `state.fit.can_add_node`.

The autoscaler never looks at a pool's definition. For each group it builds a *template*, which is an imagined new node,
and it grows the group if the scheduler would put the pod on that template. The template is the first of these:

1. A copy of one of the group's healthy nodes, with that node's taints, DaemonSet pods and static pods.
2. The last such copy, which the autoscaler remembers until it restarts.
3. The node that the cloud provider describes. For a self-managed AWS group, that description comes from tags.

So the answer is yes only if the template takes the pod, and the node that really arrives takes the pod too.

`scale_up` is the entry point. `groups` matches the groups in the status ConfigMap to nodes and pools, `copies` covers
the first two templates, and `tags` covers the third. docs/project/accuracy.md says how the model is tested against
the program.
"""
