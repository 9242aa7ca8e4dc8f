"""From a live Paddle layer to a `Model`. Only this package imports Paddle."""
