"""What is kept on disk: facts and saved results."""
