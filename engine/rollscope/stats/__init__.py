"""Pure, seeded functions on arrays."""
