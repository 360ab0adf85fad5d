"""SQL scripts that ship with the package."""
