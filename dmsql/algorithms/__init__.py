"""Per topic: the public functions, their driver loops and their models."""
