"""Training the face detector's two stages: the proposal network and the refinement network."""
