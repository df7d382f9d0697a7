"""From a stored run to a `Score`."""
