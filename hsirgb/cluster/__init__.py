"""Ray actors and the Serve application: the only package that imports ray."""
