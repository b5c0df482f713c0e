"""`make bench` compares Seawall with baselines; `make figures` measures a node's overhead."""
