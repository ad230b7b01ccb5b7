"""Each stage beside what researchers use today. `make bench` runs them."""
