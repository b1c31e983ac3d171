"""`python -m dmsql` is the `dmsql` command."""

from dmsql.cli import main

raise SystemExit(main())
