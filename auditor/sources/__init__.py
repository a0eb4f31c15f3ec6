"""Where packages are: directories, repositories and build services."""
