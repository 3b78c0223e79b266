"""Training a PAT-ADN checkpoint. Cleaning a scan needs none of this."""
