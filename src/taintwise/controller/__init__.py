"""`taintwise run`: follows a cluster, asks `decisions` what the policy wants, and carries that out.

process        start-up, leader election and shutdown; `replica` is what every process keeps, leader or not
feeds, mirror  the kinds that a policy needs, watched into a `LiveCluster`
worker         which node to look at next
actuator       the only writer; `journal` logs, counts and raises Events for what it does
offline        the same decisions on a cluster read from files
"""
