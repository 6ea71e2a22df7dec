"""What a survey does to a map: its resolution, mask and noise."""
