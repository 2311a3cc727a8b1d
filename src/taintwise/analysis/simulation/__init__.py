"""What an event does to every pod, and when.

`run` is the way in, `events` says what can be asked and `results` what comes back. `workloads` answers for one
workload at a time.
"""
