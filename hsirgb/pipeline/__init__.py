"""The stages of one belt, joined. Nothing here knows of Ray."""
