"""All contact with formulaic."""
