"""Object sizes from label corners: in which unit, along which axes, and how far to trust them."""
