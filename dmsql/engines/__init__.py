"""Where the rows live, and how a syntax tree runs there."""
