"""Where each camera's pixels lie on the belt."""
