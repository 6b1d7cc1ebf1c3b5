"""A drawn belt, seen by two modelled cameras."""
