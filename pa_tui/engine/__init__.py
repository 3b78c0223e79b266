"""The hot folder's engine: watching, the store, scheduling and the workers. Viewers use `client.Client`."""
