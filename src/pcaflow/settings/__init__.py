"""Pydantic models of the settings, by stage. `make schema` generates workflow/schemas/config.schema.json from them."""
