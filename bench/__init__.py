"""The benchmark. Each group of rows is a module with a `rows` function; docs/performance.md has the results."""
