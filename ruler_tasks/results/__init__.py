"""Turn a stored run into a `Score`."""
