"""The main job: collecting faces from a camera, labelling them with a teacher, and adapting a student to them."""
