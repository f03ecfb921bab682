"""Training and measuring the three published networks."""
