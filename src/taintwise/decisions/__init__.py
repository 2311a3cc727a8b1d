"""What a policy wants, as pure functions of the cluster and the time."""
