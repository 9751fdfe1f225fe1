"""Neighbours Matter (Wang et al. 2020). refiner.py has its eqs. 1 to 6, and training/objectives.py eqs. 7 to 9."""
