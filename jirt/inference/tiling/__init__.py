"""The scores as tiles, and the devices that hold them."""
