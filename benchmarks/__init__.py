"""Speed, memory and accuracy beside peers, measured in one run. See docs/benchmarks/."""
