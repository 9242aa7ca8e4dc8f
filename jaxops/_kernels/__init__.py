"""How to be fast: the primitive, implementations and Pallas. Nothing here knows Paddle."""
