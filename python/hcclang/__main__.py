"""`python -m hcclang` is the `hcclang` command."""

from hcclang._command import main

raise SystemExit(main())
