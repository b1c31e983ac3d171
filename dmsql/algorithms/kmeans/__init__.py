"""k-means, the choice of k, and the quality of any clustering."""
