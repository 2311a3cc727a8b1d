"""The command line: parse arguments, call one function, pick a report."""
