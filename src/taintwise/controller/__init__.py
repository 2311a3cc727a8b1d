"""The long-running process: watches, one actuator and the admission webhook."""
