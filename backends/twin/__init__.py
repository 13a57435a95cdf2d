"""The twin: the reference's model with the weights that ship, widened to fp32."""
