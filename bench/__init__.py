"""The benchmarks and the demo. `./dev bench` and `./dev demo` run them."""
