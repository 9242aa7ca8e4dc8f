"""How to be fast: the primitive, spellings and Pallas. Nothing here knows Paddle."""
