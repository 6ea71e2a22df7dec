"""From data vectors to parameters. Nothing here knows about maps."""
