"""Training new models from labelled data: trees, networks and the detector."""
