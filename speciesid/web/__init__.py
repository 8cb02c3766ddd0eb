"""The page on which a person identifies and checks photos, as a file and from a server."""
