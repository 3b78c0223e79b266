"""What an experiment asks of finished images: absorbers, regions, profiles, motion and time. It imports no torch."""
