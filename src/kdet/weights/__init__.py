"""Reading checkpoints and mapping them onto the layers."""
