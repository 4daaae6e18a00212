"""The command line: each command parses options, calls one function and shows the result."""
