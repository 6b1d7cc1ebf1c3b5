"""The HTTP interface that robots call."""
