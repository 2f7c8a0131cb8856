"""Messages, and the links that carry them."""
