"""What a tool's body can do."""
