"""Where a belt's lines, frames and encoder counts come from."""
