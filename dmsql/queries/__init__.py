"""Per topic: the queries and expressions whose width depends on the columns."""
