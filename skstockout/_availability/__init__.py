"""When each item was on sale: launch, closures, recurring absences and delisting."""
