"""The teacher-student study, from a folder of face data to its tables and plots."""
