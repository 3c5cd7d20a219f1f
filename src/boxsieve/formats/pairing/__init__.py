"""Which picture, class and size of one file is which of another, or of a folder or a recipe."""
