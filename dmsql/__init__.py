"""Classical data mining where the data already is."""
