"""The benchmark. Each group of rows is a module with a `rows` function; docs/project/performance.md has the results."""
