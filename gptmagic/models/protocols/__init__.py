"""The wire formats of models' servers. Nothing outside this package knows one."""
