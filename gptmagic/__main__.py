"""`python -m gptmagic` is the `gptmagic` command."""

from gptmagic.cli import main

raise SystemExit(main())
