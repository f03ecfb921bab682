"""Landmarks from either engine, and what follows from them: the frame, the confidence and the pose."""
