"""The compiled drivers, built once. docs/architecture.md shows how they fit together."""
