"""Text, JSON, XML and numbers as people save them, for every reader."""
