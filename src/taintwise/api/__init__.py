"""The functions that programs and the command line call."""
