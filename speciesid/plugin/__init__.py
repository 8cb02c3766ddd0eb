"""What plugins supply, and how they are found."""
