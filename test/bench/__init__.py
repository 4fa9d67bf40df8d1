"""The benchmark: `make bench`. A workload is an entry of `shapes`, a rival one of `contenders`."""
