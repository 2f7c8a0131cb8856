"""Reading models as they are stored."""
