"""The store of captioned photos, and what it knows about a new one."""
