"""The frozen data types that pass between the packages."""
