"""The registry of model types: how each is generated, stored, displayed, checked and shrunk."""
