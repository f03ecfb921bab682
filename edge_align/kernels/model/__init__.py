"""Opening and validating an `.eam` file."""
