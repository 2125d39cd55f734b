"""Getting skills into the store, and keeping served folders in step with it."""
