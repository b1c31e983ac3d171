"""Distances between all pairs of rows, and the clusters that merging them gives."""
