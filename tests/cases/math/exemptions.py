"""What Paddle's recordings cannot check."""

UNCOMPARED = {"einsum.InnerCache": "scratch space", "einsum.XShape": "scratch space"}
