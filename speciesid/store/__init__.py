"""What is kept on disk: model folders, Hub downloads and caches."""
