"""What all parts share, whatever their subject."""
