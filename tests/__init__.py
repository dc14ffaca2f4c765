"""The test suite. `oracle` says what is right; `forms` and `datasets` make the inputs."""
