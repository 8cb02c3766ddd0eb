"""What an observer brings besides the photos: boxes, measurements and individuals."""
