"""Training the face detector, and adapting it to a camera."""
