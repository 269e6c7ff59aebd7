"""The pipeline that every request takes."""
